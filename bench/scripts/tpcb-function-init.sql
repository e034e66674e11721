CREATE FUNCTION tpcb(account int, teller int, branch int, amount int) RETURNS int LANGUAGE plpgsql AS $$
DECLARE
    balance int;
BEGIN
    UPDATE pgbench_accounts SET abalance = abalance + amount WHERE aid = account;
    SELECT abalance INTO balance FROM pgbench_accounts WHERE aid = account;
    UPDATE pgbench_tellers SET tbalance = tbalance + amount WHERE tid = teller;
    UPDATE pgbench_branches SET bbalance = bbalance + amount WHERE bid = branch;
    INSERT INTO pgbench_history (tid, bid, aid, delta, mtime) VALUES (teller, branch, account, amount, CURRENT_TIMESTAMP);
    RETURN balance;
END $$;
