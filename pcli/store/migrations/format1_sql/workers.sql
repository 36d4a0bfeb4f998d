CREATE INDEX attempts_on_queues ON attempts (run) WHERE queue IS NOT NULL AND status = 'running';
