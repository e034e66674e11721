//! Prometheus metrics over HTTP. They are read from the server at each request, so they cost nothing in between.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use prometheus_client::encoding::text;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use surety_sql::session::Server;

const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const REQUEST_MAX_BYTES: usize = 16 << 10;
/// For a request to arrive, and again for its answer to leave.
const PATIENCE: Duration = Duration::from_secs(5);
/// Each has a thread. Further ones are closed.
const SCRAPERS_MAX: usize = 16;

type Labelled<T> = Family<[(&'static str, String); 1], T>;

fn seconds(micros: i64) -> f64 {
    micros.max(0) as f64 / 1e6
}

#[rustfmt::skip]
fn read(server: &Server) -> Registry {
    let (engine, readings, mut registry) = (server.engine(), server.readings(), Registry::with_prefix("surety"));
    let (stats, prepared) = (engine.stats(), engine.prepared());
    for (name, help, value) in [
        ("sessions", "Connections opened", readings.tally.sessions),
        ("commits", "Transactions committed or prepared", readings.tally.commits),
        ("rollbacks", "Transactions rolled back", readings.tally.rollbacks),
        ("deadlocks", "Statements failed to end a deadlock", readings.tally.deadlocks),
        ("wal_bytes", "Log written", server.log_bytes_written()),
        ("wal_flushes", "Flushes of the log", stats.flushes),
        ("flush_groups", "Flushes that made guaranteed commits visible", stats.flush_groups),
        ("grouped_commits", "Guaranteed commits in those flushes", stats.grouped_commits),
        ("deferred_commits", "Commits that returned before their flush", stats.deferred_commits),
        ("deferred_waits", "Deferred commits that had to wait", stats.deferred_waits),
        ("snapshot_hits", "Snapshots taken from the cache", stats.snapshot_hits),
        ("snapshot_rebuilds", "Snapshots built", stats.snapshot_rebuilds),
        ("delta_updates", "Updates logged as a delta", stats.delta_updates),
        ("delta_update_bytes", "Log that they took", stats.delta_update_bytes),
        ("whole_row_updates", "Updates logged as a whole row", stats.whole_row_updates),
        ("whole_row_update_bytes", "Log that they took", stats.whole_row_update_bytes),
        ("prepares", "Transactions prepared", stats.prepares),
        ("prepare_bytes", "Log that their prepare records took", stats.prepare_bytes),
        ("checkpoints", "Checkpoints finished", stats.checkpoints),
        ("pages_written", "Pages written to disk", stats.pages_written),
    ] {
        registry.register(name, help, ConstCounter::new(value));
    }
    let oldest = prepared.first().map_or(0, |oldest| surety_os::clock::unix_micros() - oldest.prepared_unix_micros);
    for (name, help, value) in [
        ("max_connections", "The setting of that name", server.settings().integer("max_connections") as f64),
        ("oldest_transaction_age_seconds", "Age of the oldest open transaction", seconds(readings.oldest_transaction_micros)),
        ("deferred_cache_entries", "Deferred commits that await their flush", stats.deferred_cache_entries as f64),
        ("prepared_transactions", "Prepared transactions in doubt", prepared.len() as f64),
        ("oldest_prepared_age_seconds", "Age of the oldest of them", seconds(oldest)),
        ("in_recovery", "1 on a standby", f64::from(u8::from(engine.is_in_recovery()))),
    ] {
        registry.register(name, help, ConstGauge::new(value));
    }
    let connections = Labelled::<Gauge>::default();
    for (state, count) in [("active", readings.active), ("idle", readings.idle), ("idle_in_transaction", readings.idle_in_transaction)] {
        connections.get_or_create(&[("state", state.into())]).set(count.cast_signed());
    }
    registry.register("connections", "Open connections", connections);
    let (bytes, time) = (Labelled::<Gauge>::default(), Labelled::<Gauge<f64, std::sync::atomic::AtomicU64>>::default());
    for (name, behind, micros) in readings.standbys {
        // The library writes a label as it is. Of standbys that share a name, the one furthest behind counts.
        let label = [("standby", name.replace('\\', "\\\\").replace('"', "\\\""))];
        let (bytes, time) = (bytes.get_or_create_owned(&label), time.get_or_create_owned(&label));
        bytes.set(bytes.get().max(behind.cast_signed()));
        time.set(time.get().max(seconds(micros)));
    }
    registry.register("replication_lag_bytes", "Flushed log that a standby has not replayed", bytes);
    registry.register("replication_lag_seconds", "Time that it took to replay the latest", time);
    registry
}

/// Gives what answers each socket that is accepted on the metrics' port.
pub fn responder(server: Arc<Server>) -> impl Fn(mio::net::TcpStream) {
    let scrapers = Arc::new(());
    move |socket| {
        if Arc::strong_count(&scrapers) <= SCRAPERS_MAX {
            let (server, place) = (server.clone(), scrapers.clone());
            // A scraper that fails, or gets no thread, sees its socket close and tries again.
            let _ = thread::Builder::new()
                .name("metrics".into())
                .spawn(move || (respond(&server, socket.into()), drop(place)));
        }
    }
}

fn respond(server: &Server, mut socket: TcpStream) -> io::Result<()> {
    socket.set_nonblocking(false)?;
    socket.set_write_timeout(Some(PATIENCE))?;
    let (deadline, mut input, mut length) = (Instant::now() + PATIENCE, vec![0; REQUEST_MAX_BYTES], 0);
    let (status, mut body) = loop {
        // A timeout of zero is an error, which ends the request.
        socket.set_read_timeout(Some(deadline.saturating_duration_since(Instant::now())))?;
        let (count, mut headers) = (socket.read(&mut input[length..])?, [httparse::EMPTY_HEADER; 100]);
        length += count;
        let mut request = httparse::Request::new(&mut headers);
        let outcome = request.parse(&input[..length]).map(|status| status.is_complete());
        match (outcome, request.method, request.path.and_then(|path| path.split('?').next())) {
            (Ok(false), ..) if count > 0 => {}
            (Ok(true), Some("GET"), Some("/metrics")) => break ("200 OK", String::new()),
            (Ok(true), Some("GET"), _) => break ("404 Not Found", "The metrics are at /metrics.\n".into()),
            (Ok(true), ..) => break ("405 Method Not Allowed", "Use GET.\n".into()),
            _ => break ("400 Bad Request", "This port speaks HTTP.\n".into()),
        }
    };
    let kind = if body.is_empty() { CONTENT_TYPE } else { "text/plain" };
    if body.is_empty() {
        text::encode(&mut body, &read(server)).map_err(io::Error::other)?;
    }
    let head =
        format!("HTTP/1.1 {status}\r\nContent-Type: {kind}\r\nContent-Length: {}\r\nConnection: close", body.len());
    socket.write_all(format!("{head}\r\n\r\n{body}").as_bytes())
}
