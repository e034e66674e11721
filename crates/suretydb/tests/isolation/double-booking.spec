# Two bookings that each look for an overlap first.

setup {
  CREATE TABLE booking (room text, starts timestamptz, ends timestamptz NOT NULL, what text, PRIMARY KEY (room, starts));
  INSERT INTO booking VALUES ('a', '2020-01-01 10:00', '2020-01-01 11:00', 'old');
}
teardown { DROP TABLE booking; }

session s1
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step r1 { SELECT count(*) FROM booking WHERE room = 'a' AND starts < '2020-01-01 14:00' AND ends > '2020-01-01 13:00'; }
step w1 { INSERT INTO booking VALUES ('a', '2020-01-01 13:00', '2020-01-01 14:00', 'new'); }
step c1 { COMMIT; }

session s2
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step r2 { SELECT count(*) FROM booking WHERE room = 'a' AND starts < '2020-01-01 14:30' AND ends > '2020-01-01 13:30'; }
step w2 { UPDATE booking SET starts = '2020-01-01 13:30', ends = '2020-01-01 14:30' WHERE room = 'a' AND starts = '2020-01-01 10:00'; }
step c2 { COMMIT; }
