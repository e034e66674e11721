//! A transactional SQL database that speaks PostgreSQL's protocol.
