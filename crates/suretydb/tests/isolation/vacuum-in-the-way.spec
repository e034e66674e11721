# VACUUM and ANALYZE of a table that is locked, or dropped while they wait.

setup {
  CREATE TABLE a (i int); CREATE TABLE b (i int);
}
teardown { DROP TABLE IF EXISTS a, b; }

session s1
step share { BEGIN; LOCK a IN SHARE MODE; }
step whole { BEGIN; LOCK a; }
step drop { DROP TABLE b; }
step dropa { DROP TABLE a; }
step c1 { COMMIT; }

session s2
step skip { VACUUM (SKIP_LOCKED) a, b; }
step skipfull { VACUUM (SKIP_LOCKED, FULL) a, b; }
step skipanalyze { ANALYZE (SKIP_LOCKED) a, b; }
step skipboth { VACUUM (ANALYZE, SKIP_LOCKED) a, b; }
step vacuum { VACUUM a, b; }
step analyze { ANALYZE a, b; }
step both { VACUUM ANALYZE a, b; }

permutation share skip c1
permutation share skipfull c1
permutation share skipanalyze c1
permutation share skipboth c1
permutation whole skip c1
permutation whole skipfull c1
permutation whole skipanalyze c1
permutation whole skipboth c1
permutation share vacuum drop c1
permutation share vacuum dropa c1
permutation share analyze drop c1
permutation share analyze dropa c1
permutation share both drop c1
permutation share both dropa c1
