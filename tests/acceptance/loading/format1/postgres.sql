CREATE TABLE _pc_dropped_indexes (
    target text NOT NULL,
    name text NOT NULL,
    definition text NOT NULL
);
CREATE TABLE _pc_files (
    target text NOT NULL,
    path text NOT NULL,
    request bigint NOT NULL,
    digest text NOT NULL,
    stamp text NOT NULL,
    rows_before bigint NOT NULL,
    rows_written bigint NOT NULL
);
CREATE TABLE _pc_marks (
    request bigint NOT NULL,
    mark text NOT NULL
);
CREATE TABLE _pc_moves (
    moved bigint NOT NULL,
    request bigint NOT NULL
);
CREATE TABLE _pc_requests (
    number bigint NOT NULL,
    instance text NOT NULL,
    kind text NOT NULL,
    status text NOT NULL,
    source text NOT NULL,
    target text NOT NULL,
    name text NOT NULL,
    chain text NOT NULL,
    step text NOT NULL,
    run bigint NOT NULL,
    run_date text NOT NULL,
    started double precision NOT NULL,
    ended double precision,
    rows_read bigint DEFAULT 0 NOT NULL,
    rows_written bigint DEFAULT 0 NOT NULL,
    rows_rejected bigint DEFAULT 0 NOT NULL,
    cause text DEFAULT ''::text NOT NULL,
    work text DEFAULT ''::text NOT NULL
);
CREATE TABLE _pc_scripts (
    instance text NOT NULL,
    outputs text NOT NULL
);
CREATE TABLE cube (
    id bigint,
    shelf text,
    amount bigint,
    _request bigint,
    _row bigint
);
CREATE TABLE cube_errors (
    source text,
    line bigint,
    reason text,
    data text,
    _request bigint,
    _row bigint
);
CREATE TABLE items (
    id bigint,
    shelf text,
    amount bigint,
    _request bigint,
    _row bigint
);
CREATE TABLE items_errors (
    source text,
    line bigint,
    reason text,
    data text,
    _request bigint,
    _row bigint
);
CREATE TABLE mart (
    id bigint,
    shelf text,
    amount bigint,
    _request bigint,
    _row bigint
);
CREATE TABLE mart_errors (
    source text,
    line bigint,
    reason text,
    data text,
    _request bigint,
    _row bigint
);
CREATE TABLE orders (
    id integer,
    day text
);
CREATE TABLE psa (
    id bigint,
    shelf text,
    amount bigint,
    _request bigint,
    _row bigint
);
CREATE TABLE psa_days (
    id bigint,
    _request bigint,
    _row bigint
);
CREATE TABLE psa_days_errors (
    source text,
    line bigint,
    reason text,
    data text,
    _request bigint,
    _row bigint
);
CREATE TABLE psa_errors (
    source text,
    line bigint,
    reason text,
    data text,
    _request bigint,
    _row bigint
);
CREATE TABLE psa_orders (
    id bigint,
    day text,
    _request bigint,
    _row bigint
);
CREATE TABLE psa_orders_errors (
    source text,
    line bigint,
    reason text,
    data text,
    _request bigint,
    _row bigint
);
CREATE TABLE shelves (
    id bigint,
    shelf text,
    amount bigint,
    _origin bigint,
    _request bigint,
    _row bigint
);
CREATE TABLE shelves_errors (
    source text,
    line bigint,
    reason text,
    data text,
    _request bigint,
    _row bigint
);
INSERT INTO _pc_files VALUES ('psa', 'inbox/sales_2026-12-01.csv', 1, 'd5631ec675eb874f602efe6e4854e0da8485af642e0abed7390a33b349b17914', '30 1798688451621738100 1798688451621738100', 0, 2);
INSERT INTO _pc_files VALUES ('psa', 'inbox/sales_2026-12-02.csv', 1, 'c5965d1cdebcdbedf1e0ce1f42e3be5c73f302844d5fa35fdc0f4759159a8d60', '30 1798688451621799000 1798688451621799000', 2, 2);
INSERT INTO _pc_files VALUES ('psa', 'inbox/sales_2026-12-03.csv', 6, 'c5965d1cdebcdbedf1e0ce1f42e3be5c73f302844d5fa35fdc0f4759159a8d60', '30 1798688453113643200 1798688453113643200', 0, 2);
INSERT INTO _pc_files VALUES ('psa', 'inbox/sales_2026-12-04.csv', 13, '811c1e3dae7152a9298b4ad3812225bda0186415002771f4e96515b30c898e17', '23 1798688455387912000 1798688455387912000', 0, 1);
INSERT INTO _pc_marks VALUES (11, '{"column":"id","value":2,"hashed":["id","day"],"seen":{"7d36936da19c1c07":1}}');
INSERT INTO _pc_moves VALUES (1, 2);
INSERT INTO _pc_moves VALUES (2, 3);
INSERT INTO _pc_moves VALUES (1, 4);
INSERT INTO _pc_moves VALUES (4, 5);
INSERT INTO _pc_moves VALUES (6, 7);
INSERT INTO _pc_moves VALUES (7, 8);
INSERT INTO _pc_moves VALUES (6, 9);
INSERT INTO _pc_moves VALUES (9, 10);
INSERT INTO _pc_requests VALUES (1, '675354f52de6470cf049b6cf-1', 'infopackage', 'success', 'inbox/sales_2026-12-01.csv, inbox/sales_2026-12-02.csv', 'psa', '', 'SALES', 'LOAD', 1, '2026-12-02', 1798688452.0377667, 1798688452.050425, 4, 4, 0, '', '');
INSERT INTO _pc_requests VALUES (2, '675354f52de6470cf049b6cf-3', 'dtp', 'success', 'psa', 'cube', '', 'SALES', 'CUBE', 1, '2026-12-02', 1798688452.283421, 1798688452.2963228, 4, 4, 0, '', 'e3b0c44298');
INSERT INTO _pc_requests VALUES (3, '675354f52de6470cf049b6cf-4', 'dtp', 'success', 'cube', 'mart', '', 'SALES', 'MART', 1, '2026-12-02', 1798688452.5234208, 1798688452.5368438, 4, 4, 0, '', 'e3b0c44298');
INSERT INTO _pc_requests VALUES (4, '675354f52de6470cf049b6cf-5', 'dtp', 'success', 'psa', 'items', '', 'SALES', 'ITEMS', 1, '2026-12-02', 1798688452.8048713, 1798688452.817528, 4, 3, 0, '', 'e3b0c44298');
INSERT INTO _pc_requests VALUES (5, '675354f52de6470cf049b6cf-6', 'dtp', 'success', 'items', 'shelves', '', 'SALES', 'SHELVES', 1, '2026-12-02', 1798688453.038914, 1798688453.0541685, 3, 3, 0, '', 'e3b0c44298');
INSERT INTO _pc_requests VALUES (6, '234d583ebdeb04875b373de7-1', 'infopackage', 'success', 'inbox/sales_2026-12-03.csv', 'psa', '', 'SALES', 'LOAD', 2, '2026-12-03', 1798688453.5316525, 1798688453.546296, 2, 2, 0, '', '');
INSERT INTO _pc_requests VALUES (7, '234d583ebdeb04875b373de7-3', 'dtp', 'success', 'psa', 'cube', '', 'SALES', 'CUBE', 2, '2026-12-03', 1798688453.7942402, 1798688453.8064578, 2, 2, 0, '', 'e3b0c44298');
INSERT INTO _pc_requests VALUES (8, '234d583ebdeb04875b373de7-4', 'dtp', 'success', 'cube', 'mart', '', 'SALES', 'MART', 2, '2026-12-03', 1798688454.0162742, 1798688454.026956, 2, 2, 0, '', 'e3b0c44298');
INSERT INTO _pc_requests VALUES (9, '234d583ebdeb04875b373de7-5', 'dtp', 'success', 'psa', 'items', '', 'SALES', 'ITEMS', 2, '2026-12-03', 1798688454.2591646, 1798688454.2700422, 2, 2, 0, '', 'e3b0c44298');
INSERT INTO _pc_requests VALUES (10, '234d583ebdeb04875b373de7-6', 'dtp', 'success', 'items', 'shelves', '', 'SALES', 'SHELVES', 2, '2026-12-03', 1798688454.4853318, 1798688454.4993186, 2, 2, 0, '', 'e3b0c44298');
INSERT INTO _pc_requests VALUES (11, '4a2df1091bba333650c94342-1', 'infopackage', 'success', 'warehouse', 'psa_orders', '', 'ERP', 'ORDERS', 3, '2026-12-01', 1798688454.9577153, 1798688455.0155115, 2, 2, 0, '', '');
INSERT INTO _pc_requests VALUES (12, '4a2df1091bba333650c94342-2', 'infopackage', 'success', 'warehouse', 'psa_days', '', 'ERP', 'DAY', 3, '2026-12-01', 1798688455.2952232, 1798688455.316608, 2, 2, 0, '', '');
INSERT INTO _pc_requests VALUES (13, 'dd745573351bac913489f563-1', 'infopackage', 'success', 'inbox/sales_2026-12-04.csv', 'psa', '', 'SALES', 'LOAD', 4, '2026-12-04', 1798688455.903092, 1798688455.9232655, 1, 1, 0, '', '');
INSERT INTO cube VALUES (1, 'a', 10, 2, 1);
INSERT INTO cube VALUES (2, 'b', 20, 2, 2);
INSERT INTO cube VALUES (1, 'a', 11, 2, 3);
INSERT INTO cube VALUES (3, 'c', 30, 2, 4);
INSERT INTO cube VALUES (1, 'a', 11, 7, 1);
INSERT INTO cube VALUES (3, 'c', 30, 7, 2);
INSERT INTO items VALUES (2, 'b', 20, 4, 2);
INSERT INTO items VALUES (1, 'a', 11, 9, 1);
INSERT INTO items VALUES (3, 'c', 30, 9, 2);
INSERT INTO mart VALUES (1, 'a', 10, 3, 1);
INSERT INTO mart VALUES (2, 'b', 20, 3, 2);
INSERT INTO mart VALUES (1, 'a', 11, 3, 3);
INSERT INTO mart VALUES (3, 'c', 30, 3, 4);
INSERT INTO mart VALUES (1, 'a', 11, 8, 1);
INSERT INTO mart VALUES (3, 'c', 30, 8, 2);
INSERT INTO orders VALUES (1, '2026-12-01');
INSERT INTO orders VALUES (2, '2026-12-01');
INSERT INTO psa VALUES (1, 'a', 10, 1, 1);
INSERT INTO psa VALUES (2, 'b', 20, 1, 2);
INSERT INTO psa VALUES (1, 'a', 11, 1, 3);
INSERT INTO psa VALUES (3, 'c', 30, 1, 4);
INSERT INTO psa VALUES (1, 'a', 11, 6, 1);
INSERT INTO psa VALUES (3, 'c', 30, 6, 2);
INSERT INTO psa VALUES (4, 'd', 40, 13, 1);
INSERT INTO psa_days VALUES (1, 12, 1);
INSERT INTO psa_days VALUES (2, 12, 2);
INSERT INTO psa_orders VALUES (1, '2026-12-01', 11, 1);
INSERT INTO psa_orders VALUES (2, '2026-12-01', 11, 2);
INSERT INTO shelves VALUES (2, 'b', 20, 40000000002, 5, 1);
INSERT INTO shelves VALUES (1, 'a', 11, 90000000001, 10, 1);
INSERT INTO shelves VALUES (3, 'c', 30, 90000000002, 10, 2);
ALTER TABLE ONLY _pc_dropped_indexes
    ADD CONSTRAINT _pc_dropped_indexes_pkey PRIMARY KEY (target, name);
ALTER TABLE ONLY _pc_files
    ADD CONSTRAINT _pc_files_pkey PRIMARY KEY (target, path, request);
ALTER TABLE ONLY _pc_marks
    ADD CONSTRAINT _pc_marks_pkey PRIMARY KEY (request);
ALTER TABLE ONLY _pc_moves
    ADD CONSTRAINT _pc_moves_pkey PRIMARY KEY (moved, request);
ALTER TABLE ONLY _pc_requests
    ADD CONSTRAINT _pc_requests_pkey PRIMARY KEY (number);
ALTER TABLE ONLY _pc_scripts
    ADD CONSTRAINT _pc_scripts_pkey PRIMARY KEY (instance);
CREATE UNIQUE INDEX _pc_key_a6a2834d7975 ON items USING btree (id);
CREATE UNIQUE INDEX _pc_key_e319020215aa ON shelves USING btree (shelf);
CREATE INDEX _pc_moves_request ON _pc_moves USING btree (request);
CREATE INDEX _pc_request_012941cbdde8 ON psa_orders_errors USING btree (_request);
CREATE INDEX _pc_request_048eda95cb4a ON psa_days_errors USING btree (_request);
CREATE INDEX _pc_request_04d52896d402 ON cube_errors USING btree (_request);
CREATE INDEX _pc_request_1cea4848869a ON shelves USING btree (_request);
CREATE INDEX _pc_request_5151131b9ae1 ON mart USING btree (_request);
CREATE INDEX _pc_request_764d0a745a47 ON cube USING btree (_request);
CREATE INDEX _pc_request_802dec073de9 ON mart_errors USING btree (_request);
CREATE INDEX _pc_request_8a9111bf3f17 ON psa USING btree (_request);
CREATE INDEX _pc_request_8c2eb8377ea1 ON psa_days USING btree (_request);
CREATE INDEX _pc_request_c250ff842911 ON items USING btree (_request);
CREATE INDEX _pc_request_ca8ea5cdf771 ON psa_orders USING btree (_request);
CREATE INDEX _pc_request_d2c0286027cc ON shelves_errors USING btree (_request);
CREATE INDEX _pc_request_d78f6396957a ON items_errors USING btree (_request);
CREATE INDEX _pc_request_e2f1864d2856 ON psa_errors USING btree (_request);
CREATE INDEX _pc_requests_instance ON _pc_requests USING btree (instance);
CREATE UNIQUE INDEX _pc_requests_once ON _pc_requests USING btree (instance) WHERE (status = ANY (ARRAY['success'::text, 'expired'::text]));
CREATE INDEX _pc_requests_target ON _pc_requests USING btree (target, status);
