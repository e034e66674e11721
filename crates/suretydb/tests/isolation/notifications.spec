# When notifications arrive, and which are merged or lost.

setup {
  SELECT;
}
teardown { SELECT; }

session s1
step l1 { LISTEN a; LISTEN b; }
step plain { NOTIFY a; }
step pair { NOTIFY b, 'x'; NOTIFY a; NOTIFY b, 'x'; }
step call { SELECT pg_notify('b', NULL); }
step nested { BEGIN; NOTIFY a, '1'; SAVEPOINT s; NOTIFY a, '1'; NOTIFY a, '2'; RELEASE s; SAVEPOINT s; NOTIFY a, '3'; ROLLBACK TO s; COMMIT; }
step usage { SELECT pg_notification_queue_usage() > 0 AS used; }
step many { SELECT count(pg_notify('a', s::text)) FROM generate_series(1, 1000) s; }
step u1 { UNLISTEN *; }

session s2
step l2 { LISTEN a; }
step check { SELECT 1 AS x; }
step b { BEGIN; }
step c { COMMIT; }
step u2 { UNLISTEN *; }

permutation l1 plain pair call nested u1
permutation plain l2 plain pair check u2
permutation l2 b plain check c u2
permutation b l2 plain c check plain check u2
