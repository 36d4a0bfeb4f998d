BEGIN TRANSACTION;
CREATE TABLE _pc_dropped_indexes (
        target TEXT NOT NULL, name TEXT NOT NULL, definition TEXT NOT NULL, PRIMARY KEY (target, name));
CREATE TABLE _pc_files (
        target TEXT NOT NULL, path TEXT NOT NULL, request BIGINT NOT NULL, digest TEXT NOT NULL,
        stamp TEXT NOT NULL, rows_before BIGINT NOT NULL, rows_written BIGINT NOT NULL,
        PRIMARY KEY (target, path, request));
INSERT INTO "_pc_files" VALUES('psa','inbox/sales_2026-12-01.csv',1,'d5631ec675eb874f602efe6e4854e0da8485af642e0abed7390a33b349b17914','30 1798688448535279930 1798688448535279930',0,2);
INSERT INTO "_pc_files" VALUES('psa','inbox/sales_2026-12-02.csv',1,'c5965d1cdebcdbedf1e0ce1f42e3be5c73f302844d5fa35fdc0f4759159a8d60','30 1798688448535348100 1798688448535348100',2,2);
INSERT INTO "_pc_files" VALUES('psa','inbox/sales_2026-12-03.csv',6,'c5965d1cdebcdbedf1e0ce1f42e3be5c73f302844d5fa35fdc0f4759159a8d60','30 1798688449201526240 1798688449201526240',0,2);
INSERT INTO "_pc_files" VALUES('psa','inbox/sales_2026-12-04.csv',13,'811c1e3dae7152a9298b4ad3812225bda0186415002771f4e96515b30c898e17','23 1798688450238682160 1798688450238682160',0,1);
CREATE TABLE _pc_marks (request BIGINT PRIMARY KEY, mark TEXT NOT NULL);
INSERT INTO "_pc_marks" VALUES(11,'{"column":"id","value":2,"hashed":["id","day"],"seen":{"7d36936da19c1c07":1}}');
CREATE TABLE _pc_moves (moved BIGINT NOT NULL, request BIGINT NOT NULL, PRIMARY KEY (moved, request));
INSERT INTO "_pc_moves" VALUES(1,2);
INSERT INTO "_pc_moves" VALUES(2,3);
INSERT INTO "_pc_moves" VALUES(1,4);
INSERT INTO "_pc_moves" VALUES(4,5);
INSERT INTO "_pc_moves" VALUES(6,7);
INSERT INTO "_pc_moves" VALUES(7,8);
INSERT INTO "_pc_moves" VALUES(6,9);
INSERT INTO "_pc_moves" VALUES(9,10);
CREATE TABLE _pc_requests (
        number BIGINT PRIMARY KEY, instance TEXT NOT NULL, kind TEXT NOT NULL, status TEXT NOT NULL,
        source TEXT NOT NULL, target TEXT NOT NULL, name TEXT NOT NULL,
        chain TEXT NOT NULL, step TEXT NOT NULL, run BIGINT NOT NULL, run_date TEXT NOT NULL,
        started DOUBLE PRECISION NOT NULL, ended DOUBLE PRECISION,
        rows_read BIGINT NOT NULL DEFAULT 0, rows_written BIGINT NOT NULL DEFAULT 0,
        rows_rejected BIGINT NOT NULL DEFAULT 0, cause TEXT NOT NULL DEFAULT '',
        work TEXT NOT NULL DEFAULT '');
INSERT INTO "_pc_requests" VALUES(1,'a736ba670133f9353cced91e-1','infopackage','success','inbox/sales_2026-12-01.csv, inbox/sales_2026-12-02.csv','psa','','SALES','LOAD',1,'2026-12-02',1.79868844881644439697e+09,1.7986884488304028511e+09,4,4,0,'','');
INSERT INTO "_pc_requests" VALUES(2,'a736ba670133f9353cced91e-3','dtp','success','psa','cube','','SALES','CUBE',1,'2026-12-02',1.79868844891293883324e+09,1.79868844892256784439e+09,4,4,0,'','e3b0c44298');
INSERT INTO "_pc_requests" VALUES(3,'a736ba670133f9353cced91e-4','dtp','success','cube','mart','','SALES','MART',1,'2026-12-02',1.7986884490008046627e+09,1.79868844900894975662e+09,4,4,0,'','e3b0c44298');
INSERT INTO "_pc_requests" VALUES(4,'a736ba670133f9353cced91e-5','dtp','success','psa','items','','SALES','ITEMS',1,'2026-12-02',1.79868844908481502533e+09,1.79868844909303402901e+09,4,3,0,'','e3b0c44298');
INSERT INTO "_pc_requests" VALUES(5,'a736ba670133f9353cced91e-6','dtp','success','items','shelves','','SALES','SHELVES',1,'2026-12-02',1.79868844916756725311e+09,1.79868844917307853699e+09,3,3,0,'','e3b0c44298');
INSERT INTO "_pc_requests" VALUES(6,'efd5b109a80c9c31713d60e8-1','infopackage','success','inbox/sales_2026-12-03.csv','psa','','SALES','LOAD',2,'2026-12-03',1.79868844946366357803e+09,1.79868844946843981743e+09,2,2,0,'','');
INSERT INTO "_pc_requests" VALUES(7,'efd5b109a80c9c31713d60e8-3','dtp','success','psa','cube','','SALES','CUBE',2,'2026-12-03',1.79868844955969834328e+09,1.79868844956432580948e+09,2,2,0,'','e3b0c44298');
INSERT INTO "_pc_requests" VALUES(8,'efd5b109a80c9c31713d60e8-4','dtp','success','cube','mart','','SALES','MART',2,'2026-12-03',1.79868844964140963554e+09,1.79868844964855146408e+09,2,2,0,'','e3b0c44298');
INSERT INTO "_pc_requests" VALUES(9,'efd5b109a80c9c31713d60e8-5','dtp','success','psa','items','','SALES','ITEMS',2,'2026-12-03',1.79868844973429679871e+09,1.79868844974050092697e+09,2,2,0,'','e3b0c44298');
INSERT INTO "_pc_requests" VALUES(10,'efd5b109a80c9c31713d60e8-6','dtp','success','items','shelves','','SALES','SHELVES',2,'2026-12-03',1.79868844981874799728e+09,1.79868844982309937477e+09,2,2,0,'','e3b0c44298');
INSERT INTO "_pc_requests" VALUES(11,'5118d2100c4300e16f495040-1','infopackage','success','warehouse','psa_orders','','ERP','ORDERS',3,'2026-12-01',1.7986884501117181778e+09,1.79868845011729669571e+09,2,2,0,'','');
INSERT INTO "_pc_requests" VALUES(12,'5118d2100c4300e16f495040-2','infopackage','success','warehouse','psa_days','','ERP','DAY',3,'2026-12-01',1.79868845020180797577e+09,1.79868845020992612839e+09,2,2,0,'','');
INSERT INTO "_pc_requests" VALUES(13,'250eeaa2c6309e66d5e1f0ae-1','infopackage','success','inbox/sales_2026-12-04.csv','psa','','SALES','LOAD',4,'2026-12-04',1.79868845050270628929e+09,1.79868845050744557381e+09,1,1,0,'','');
CREATE TABLE _pc_scripts (instance TEXT PRIMARY KEY, outputs TEXT NOT NULL);
CREATE TABLE "cube" ("id" INTEGER, "shelf" TEXT, "amount" INTEGER, "_request" INTEGER, "_row" INTEGER);
INSERT INTO "cube" VALUES(1,'a',10,2,1);
INSERT INTO "cube" VALUES(2,'b',20,2,2);
INSERT INTO "cube" VALUES(1,'a',11,2,3);
INSERT INTO "cube" VALUES(3,'c',30,2,4);
INSERT INTO "cube" VALUES(1,'a',11,7,1);
INSERT INTO "cube" VALUES(3,'c',30,7,2);
CREATE TABLE "cube_errors" ("source" TEXT, "line" INTEGER, "reason" TEXT, "data" TEXT, "_request" INTEGER, "_row" INTEGER);
CREATE TABLE "items" ("id" INTEGER, "shelf" TEXT, "amount" INTEGER, "_request" INTEGER, "_row" INTEGER);
INSERT INTO "items" VALUES(1,'a',11,9,1);
INSERT INTO "items" VALUES(2,'b',20,4,2);
INSERT INTO "items" VALUES(3,'c',30,9,2);
CREATE TABLE "items_errors" ("source" TEXT, "line" INTEGER, "reason" TEXT, "data" TEXT, "_request" INTEGER, "_row" INTEGER);
CREATE TABLE "mart" ("id" INTEGER, "shelf" TEXT, "amount" INTEGER, "_request" INTEGER, "_row" INTEGER);
INSERT INTO "mart" VALUES(1,'a',10,3,1);
INSERT INTO "mart" VALUES(2,'b',20,3,2);
INSERT INTO "mart" VALUES(1,'a',11,3,3);
INSERT INTO "mart" VALUES(3,'c',30,3,4);
INSERT INTO "mart" VALUES(1,'a',11,8,1);
INSERT INTO "mart" VALUES(3,'c',30,8,2);
CREATE TABLE "mart_errors" ("source" TEXT, "line" INTEGER, "reason" TEXT, "data" TEXT, "_request" INTEGER, "_row" INTEGER);
CREATE TABLE orders (id integer, day text);
INSERT INTO "orders" VALUES(1,'2026-12-01');
INSERT INTO "orders" VALUES(2,'2026-12-01');
CREATE TABLE "psa" ("id" INTEGER, "shelf" TEXT, "amount" INTEGER, "_request" INTEGER, "_row" INTEGER);
INSERT INTO "psa" VALUES(1,'a',10,1,1);
INSERT INTO "psa" VALUES(2,'b',20,1,2);
INSERT INTO "psa" VALUES(1,'a',11,1,3);
INSERT INTO "psa" VALUES(3,'c',30,1,4);
INSERT INTO "psa" VALUES(1,'a',11,6,1);
INSERT INTO "psa" VALUES(3,'c',30,6,2);
INSERT INTO "psa" VALUES(4,'d',40,13,1);
CREATE TABLE "psa_days" ("id" INTEGER, "_request" INTEGER, "_row" INTEGER);
INSERT INTO "psa_days" VALUES(1,12,1);
INSERT INTO "psa_days" VALUES(2,12,2);
CREATE TABLE "psa_days_errors" ("source" TEXT, "line" INTEGER, "reason" TEXT, "data" TEXT, "_request" INTEGER, "_row" INTEGER);
CREATE TABLE "psa_errors" ("source" TEXT, "line" INTEGER, "reason" TEXT, "data" TEXT, "_request" INTEGER, "_row" INTEGER);
CREATE TABLE "psa_orders" ("id" INTEGER, "day" TEXT, "_request" INTEGER, "_row" INTEGER);
INSERT INTO "psa_orders" VALUES(1,'2026-12-01',11,1);
INSERT INTO "psa_orders" VALUES(2,'2026-12-01',11,2);
CREATE TABLE "psa_orders_errors" ("source" TEXT, "line" INTEGER, "reason" TEXT, "data" TEXT, "_request" INTEGER, "_row" INTEGER);
CREATE TABLE "shelves" ("id" INTEGER, "shelf" TEXT, "amount" INTEGER, "_origin" INTEGER, "_request" INTEGER, "_row" INTEGER);
INSERT INTO "shelves" VALUES(1,'a',11,90000000001,10,1);
INSERT INTO "shelves" VALUES(2,'b',20,40000000002,5,1);
INSERT INTO "shelves" VALUES(3,'c',30,90000000002,10,2);
CREATE TABLE "shelves_errors" ("source" TEXT, "line" INTEGER, "reason" TEXT, "data" TEXT, "_request" INTEGER, "_row" INTEGER);
CREATE UNIQUE INDEX _pc_requests_once ON _pc_requests (instance) WHERE status IN ('success', 'expired');
CREATE INDEX _pc_requests_instance ON _pc_requests (instance);
CREATE INDEX _pc_requests_target ON _pc_requests (target, status);
CREATE INDEX _pc_moves_request ON _pc_moves (request);
CREATE INDEX _pc_request_37fa4bc9f6b0 ON "psa_errors" (_request);
CREATE INDEX _pc_request_8e0d777baba6 ON "psa" (_request);
CREATE INDEX _pc_request_842307563ecc ON "cube_errors" (_request);
CREATE INDEX _pc_request_060f705e4488 ON "cube" (_request);
CREATE INDEX _pc_request_5f50a284097f ON "mart_errors" (_request);
CREATE INDEX _pc_request_2cbae91834e8 ON "mart" (_request);
CREATE INDEX _pc_request_3acef9cfca50 ON "items_errors" (_request);
CREATE UNIQUE INDEX _pc_key_1d9624c8b81d ON "items" ("id");
CREATE INDEX _pc_request_8961af0f0b59 ON "items" (_request);
CREATE INDEX _pc_request_b8387c517fc9 ON "shelves_errors" (_request);
CREATE UNIQUE INDEX _pc_key_1f62140156b7 ON "shelves" ("shelf");
CREATE INDEX _pc_request_deb2485c344f ON "shelves" (_request);
CREATE INDEX _pc_request_303421ec3002 ON "psa_orders_errors" (_request);
CREATE INDEX _pc_request_9eb448e09efa ON "psa_orders" (_request);
CREATE INDEX _pc_request_9e69a6dd2790 ON "psa_days_errors" (_request);
CREATE INDEX _pc_request_e218046d5f4d ON "psa_days" (_request);
COMMIT;
