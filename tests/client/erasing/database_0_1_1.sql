-- What 0.1.1 stored of two runs, `deal` and `deal/2`, and an agent's turn. All of it is fictional.
BEGIN TRANSACTION;
CREATE TABLE memory_entries (
	scope INTEGER NOT NULL,
	number INTEGER NOT NULL,
	id TEXT NOT NULL,
	layer TEXT NOT NULL,
	subject TEXT NOT NULL,
	state TEXT NOT NULL,
	at DOUBLE NOT NULL,
	due_at DOUBLE,
	session TEXT NOT NULL,
	position BIGINT,
	source TEXT NOT NULL,
	label TEXT NOT NULL,
	properties TEXT NOT NULL,
	text TEXT NOT NULL,
	PRIMARY KEY (scope, number)
);
INSERT INTO "memory_entries" VALUES(1,1,'d57ffce4bfddffc9f8e0dbfb','semantic','d0b2a67c1d8df181c3bf2e54e1d07045','superseded',1577836800.0,NULL,'',NULL,'','Acme','{"staff": 40}','A fictional maker of anvils');
INSERT INTO "memory_entries" VALUES(1,2,'a07750da85c3e6c6ac748098','episodic','9771bec16a9d0530e9712d45ac9ef869','superseded',1.7987101116131749153e+09,NULL,'',8589934593,'deal/note','Buy Zqxjkv / Note it','{}','Wrong.');
INSERT INTO "memory_entries" VALUES(1,3,'997e14af8d6a92ea8bbf19d8','semantic','d0b2a67c1d8df181c3bf2e54e1d07045','superseded',1.7987101116131749153e+09,NULL,'',NULL,'deal/note','Acme','{"staff": 40, "myth": "sentback"}','A fictional maker of anvils');
INSERT INTO "memory_entries" VALUES(1,4,'04643dd3959b83ea459c0b6c','semantic','d0b2a67c1d8df181c3bf2e54e1d07045','superseded',1577836800.0,NULL,'',NULL,'','Acme','{"staff": 40}','A fictional maker of anvils');
INSERT INTO "memory_entries" VALUES(1,5,'9fac2b603d3ae0e4f3371982','episodic','aa846c5639c8a5047b992269cefaaf61','current',1.79871011306257390979e+09,NULL,'',21474836481,'deal/note','Buy Zqxjkv / Note it','{}','It costs Zqxjkv.');
INSERT INTO "memory_entries" VALUES(1,6,'e1f6e3fd9059089fb7aa4bec','semantic','d0b2a67c1d8df181c3bf2e54e1d07045','superseded',1.79871011306257390979e+09,NULL,'',NULL,'deal/note','Acme','{"staff": 40, "price": "Zqxjkv"}','A fictional maker of anvils');
INSERT INTO "memory_entries" VALUES(1,7,'6739fe23fde0befc09e44177','semantic','6e65d80d56234e18e09583c41a12d834','current',1.79871011306257390979e+09,NULL,'',NULL,'deal/note','Zqxjkv Ltd','{}','');
INSERT INTO "memory_entries" VALUES(1,8,'8a4df37cf4c6cd0a96ce6115','prospective','17c82c4b33e9a8399d7b5b5965b38001','current',1.79871011306257390979e+09,32472144000.0,'',NULL,'deal/note','Ring Zqxjkv','{}','Ring Zqxjkv');
INSERT INTO "memory_entries" VALUES(1,9,'78555d2a730c965bd45b8cde','episodic','0673d59eb8198d1204c08e844ae502ed','current',1.79871011584400701524e+09,NULL,'',38654705665,'deal/2/note','Note it','{}','It is in York.');
INSERT INTO "memory_entries" VALUES(1,10,'93f95b5a23fbcc2e473bf83c','semantic','d0b2a67c1d8df181c3bf2e54e1d07045','current',1.79871011584400701524e+09,NULL,'',NULL,'deal/2/note','Acme','{"staff": 40, "price": "Zqxjkv", "town": "York"}','A fictional maker of anvils');
INSERT INTO "memory_entries" VALUES(1,11,'1fcdabfbc99ee0bb42a88045','semantic','614ea599300afa8546d10fe1d9a70391','current',1.79871011584400701524e+09,NULL,'',NULL,'deal/2/note','York','{}','');
INSERT INTO "memory_entries" VALUES(5,1,'7dae28b52a2f0e9356914376','working','27205feaaa2861a927e193f8d5b8b092','current',1.79871011679979491229e+09,NULL,'s',NULL,'0a31917e78b4/reply','','{"role": "user"}','I have a cat');
INSERT INTO "memory_entries" VALUES(5,2,'21a29c1e9e748ab59e28752d','episodic','27205feaaa2861a927e193f8d5b8b092','current',1.79871011679979491229e+09,NULL,'s',8589934593,'0a31917e78b4/reply','','{}','User: I have a cat');
INSERT INTO "memory_entries" VALUES(5,3,'b6e9c77425233265f5e5ee38','working','27205feaaa2861a927e193f8d5b8b092','current',1.79871011679979491229e+09,NULL,'s',NULL,'0a31917e78b4/reply','','{"role": "assistant"}','Noted.');
INSERT INTO "memory_entries" VALUES(5,4,'966e315a975dd598c4610538','episodic','27205feaaa2861a927e193f8d5b8b092','current',1.79871011679979491229e+09,NULL,'s',8589934594,'0a31917e78b4/reply','','{}','Assistant: Noted.');
INSERT INTO "memory_entries" VALUES(5,5,'6813de0fa3cd95cf437a51cf','semantic','3996af7256fcb3860bb6f33ea2633491','current',1.79871011679979491229e+09,NULL,'s',NULL,'0a31917e78b4/reply','Pet','{}','A cat');
CREATE TABLE memory_links (
	scope INTEGER NOT NULL,
	source TEXT NOT NULL,
	target TEXT NOT NULL,
	relationship TEXT NOT NULL,
	written_by TEXT NOT NULL,
	PRIMARY KEY (scope, source, target, relationship)
);
INSERT INTO "memory_links" VALUES(1,'d0b2a67c1d8df181c3bf2e54e1d07045','6e65d80d56234e18e09583c41a12d834','OWNS','deal/note');
INSERT INTO "memory_links" VALUES(1,'d0b2a67c1d8df181c3bf2e54e1d07045','614ea599300afa8546d10fe1d9a70391','IS_IN','deal/2/note');
CREATE TABLE memory_scopes (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
	tenant TEXT NOT NULL,
	sub_tenant TEXT NOT NULL,
	last_number INTEGER NOT NULL,
	"indexed" INTEGER NOT NULL,
	length BIGINT NOT NULL,
	UNIQUE (tenant, sub_tenant)
);
INSERT INTO "memory_scopes" VALUES(1,'fund','',11,6,42);
INSERT INTO "memory_scopes" VALUES(5,'home','',5,3,15);
CREATE TABLE memory_terms (
	scope INTEGER NOT NULL,
	term TEXT NOT NULL,
	number INTEGER NOT NULL,
	layer SMALLINT NOT NULL,
	count INTEGER NOT NULL,
	length INTEGER NOT NULL,
	PRIMARY KEY (scope, term, number)
)
 WITHOUT ROWID

;
INSERT INTO "memory_terms" VALUES(1,'1',8,4,1,7);
INSERT INTO "memory_terms" VALUES(1,'2026',5,1,1,8);
INSERT INTO "memory_terms" VALUES(1,'2026',7,2,1,5);
INSERT INTO "memory_terms" VALUES(1,'2026',9,1,1,5);
INSERT INTO "memory_terms" VALUES(1,'2026',10,2,1,13);
INSERT INTO "memory_terms" VALUES(1,'2026',11,2,1,4);
INSERT INTO "memory_terms" VALUES(1,'2999',8,4,1,7);
INSERT INTO "memory_terms" VALUES(1,'31',5,1,1,8);
INSERT INTO "memory_terms" VALUES(1,'31',7,2,1,5);
INSERT INTO "memory_terms" VALUES(1,'31',9,1,1,5);
INSERT INTO "memory_terms" VALUES(1,'31',10,2,1,13);
INSERT INTO "memory_terms" VALUES(1,'31',11,2,1,4);
INSERT INTO "memory_terms" VALUES(1,'40',10,2,1,13);
INSERT INTO "memory_terms" VALUES(1,'acm',10,2,1,13);
INSERT INTO "memory_terms" VALUES(1,'anvil',10,2,1,13);
INSERT INTO "memory_terms" VALUES(1,'buy',5,1,1,8);
INSERT INTO "memory_terms" VALUES(1,'cost',5,1,1,8);
INSERT INTO "memory_terms" VALUES(1,'decemb',5,1,1,8);
INSERT INTO "memory_terms" VALUES(1,'decemb',7,2,1,5);
INSERT INTO "memory_terms" VALUES(1,'decemb',9,1,1,5);
INSERT INTO "memory_terms" VALUES(1,'decemb',10,2,1,13);
INSERT INTO "memory_terms" VALUES(1,'decemb',11,2,1,4);
INSERT INTO "memory_terms" VALUES(1,'fiction',10,2,1,13);
INSERT INTO "memory_terms" VALUES(1,'januari',8,4,1,7);
INSERT INTO "memory_terms" VALUES(1,'ltd',7,2,1,5);
INSERT INTO "memory_terms" VALUES(1,'maker',10,2,1,13);
INSERT INTO "memory_terms" VALUES(1,'note',5,1,1,8);
INSERT INTO "memory_terms" VALUES(1,'note',9,1,1,5);
INSERT INTO "memory_terms" VALUES(1,'price',10,2,1,13);
INSERT INTO "memory_terms" VALUES(1,'ring',8,4,2,7);
INSERT INTO "memory_terms" VALUES(1,'staff',10,2,1,13);
INSERT INTO "memory_terms" VALUES(1,'town',10,2,1,13);
INSERT INTO "memory_terms" VALUES(1,'york',9,1,1,5);
INSERT INTO "memory_terms" VALUES(1,'york',10,2,1,13);
INSERT INTO "memory_terms" VALUES(1,'york',11,2,1,4);
INSERT INTO "memory_terms" VALUES(1,'zqxjkv',5,1,2,8);
INSERT INTO "memory_terms" VALUES(1,'zqxjkv',7,2,1,5);
INSERT INTO "memory_terms" VALUES(1,'zqxjkv',8,4,2,7);
INSERT INTO "memory_terms" VALUES(1,'zqxjkv',10,2,1,13);
INSERT INTO "memory_terms" VALUES(5,'2026',2,1,1,5);
INSERT INTO "memory_terms" VALUES(5,'2026',4,1,1,5);
INSERT INTO "memory_terms" VALUES(5,'2026',5,2,1,5);
INSERT INTO "memory_terms" VALUES(5,'31',2,1,1,5);
INSERT INTO "memory_terms" VALUES(5,'31',4,1,1,5);
INSERT INTO "memory_terms" VALUES(5,'31',5,2,1,5);
INSERT INTO "memory_terms" VALUES(5,'assist',4,1,1,5);
INSERT INTO "memory_terms" VALUES(5,'cat',2,1,1,5);
INSERT INTO "memory_terms" VALUES(5,'cat',5,2,1,5);
INSERT INTO "memory_terms" VALUES(5,'decemb',2,1,1,5);
INSERT INTO "memory_terms" VALUES(5,'decemb',4,1,1,5);
INSERT INTO "memory_terms" VALUES(5,'decemb',5,2,1,5);
INSERT INTO "memory_terms" VALUES(5,'note',4,1,1,5);
INSERT INTO "memory_terms" VALUES(5,'pet',5,2,1,5);
INSERT INTO "memory_terms" VALUES(5,'user',2,1,1,5);
CREATE TABLE memory_vectors (
	scope INTEGER NOT NULL,
	number INTEGER NOT NULL,
	model TEXT NOT NULL,
	layer SMALLINT NOT NULL,
	vector BLOB NOT NULL,
	PRIMARY KEY (scope, number, model)
);
CREATE TABLE memory_writes (
	scope INTEGER NOT NULL,
	"key" TEXT NOT NULL,
	PRIMARY KEY (scope, "key")
);
INSERT INTO "memory_writes" VALUES(1,'6b98e53549429381a587a59b0a47c7c1');
INSERT INTO "memory_writes" VALUES(1,'e66a70baadde92640923e76a72f9bcf5');
INSERT INTO "memory_writes" VALUES(1,'285351604a97b186b2e75fc53f9376e9');
INSERT INTO "memory_writes" VALUES(5,'30a217016250483dcbf201315aad2640');
CREATE TABLE planner_outcomes (
	"key" TEXT NOT NULL,
	run TEXT NOT NULL,
	tenant TEXT NOT NULL,
	ended DOUBLE NOT NULL,
	outcome BLOB NOT NULL,
	PRIMARY KEY ("key")
);
INSERT INTO "planner_outcomes" VALUES('71ba60ddae5f2ddf5e3150cf4dc3ab90','deal','fund',1.79871011526745700837e+09,X'7B2276657273696F6E223A312C2272756E223A226465616C222C2274656E616E74223A2266756E64222C22676F616C223A22427579205A71786A6B76222C22746F706F6C6F6779223A5B5D2C227368617065223A5B226E6F7465222C226F6B203C2D206E6F7465225D2C226D6F64656C223A22637573746F6D3A6F776E222C226D6F64656C5F6E6F646573223A312C22636F73745F757364223A302E30332C227365636F6E6473223A342E3839333331362C22737461747573223A22636F6D706C65746564222C226572726F72223A6E756C6C2C227265766973696F6E73223A5B224E6F205A71786A6B76225D2C22656E6465645F6174223A22323032362D31322D33315430393A34313A35352E3236373435375A227D');
CREATE TABLE smythe_versions (
	schema TEXT NOT NULL,
	version INTEGER NOT NULL,
	PRIMARY KEY (schema)
);
INSERT INTO "smythe_versions" VALUES('memory',1);
INSERT INTO "smythe_versions" VALUES('planner',1);
CREATE INDEX memory_entries_by_layer ON memory_entries (scope, layer, state, session, number);
CREATE INDEX memory_entries_by_subject ON memory_entries (scope, subject);
CREATE INDEX memory_entries_by_position ON memory_entries (scope, position);
CREATE UNIQUE INDEX memory_entries_by_id ON memory_entries (scope, id);
CREATE INDEX memory_terms_by_entry ON memory_terms (scope, number);
CREATE INDEX memory_links_by_target ON memory_links (scope, target);
CREATE INDEX ix_planner_outcomes_run ON planner_outcomes (run);
CREATE INDEX planner_outcomes_by_age ON planner_outcomes (tenant, ended);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('memory_scopes',5);
COMMIT;
