-- For store/trouble.py, whose queries must not slow down as runs pile up.
CREATE INDEX runs_red ON runs (chain, id, parent, status, acknowledged)
    WHERE status IN ('failed', 'crashed') AND NOT acknowledged;
CREATE INDEX runs_passed_over ON runs (ended)
    WHERE (status = 'superseded' OR skip_cause IN ('outage', 'behind')) AND NOT acknowledged;
CREATE INDEX runs_live_deadlines ON runs (deadline) WHERE ended IS NULL AND deadline IS NOT NULL;
CREATE INDEX runs_by_deadline ON runs (chain, deadline) WHERE deadline IS NOT NULL;
