//! `surety serve`: opens the folder, listens, and stops cleanly on a signal.

use std::path::PathBuf;
use std::sync::Arc;
use std::thread;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use surety_os::RealDisk;
use surety_server::{Listeners, Service, replication};
use surety_sql::session::Server;
use surety_sql::settings::{Settings, Source};
use surety_types::{Result, bail, error};

#[derive(clap::Args)]
pub struct Arguments {
    /// The data folder. The first start creates it.
    #[arg(short = 'D', long = "data", value_name = "DIR", default_value = "./surety-data")]
    folder: PathBuf,
    /// The TCP port on loopback; 0 takes a free one [default: 5432]
    #[arg(short, long)]
    port: Option<u16>,
    /// A setting, which overrides postgresql.conf in the folder. May be repeated.
    #[arg(short = 'c', long = "set", value_name = "NAME=VALUE", value_parser = setting)]
    settings: Vec<(String, String)>,
}

fn setting(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("a setting has the form NAME=VALUE")?;
    Ok((name.trim().replace('-', "_"), value.to_owned()))
}

pub fn run(Arguments { folder, port, settings: mut given }: Arguments) -> Result<()> {
    given.extend(port.map(|port| ("port".to_owned(), port.to_string())));
    let unusable = |cause| error!(IO_ERROR, "could not open the data folder {folder:?}: {cause}");
    let disk = RealDisk::open(&folder).map_err(unusable)?;
    let path = folder.canonicalize().map_err(unusable)?;
    let mut settings = Settings::load(&disk, &given)?;
    settings.set("data_directory", &path.to_string_lossy(), Source::Override)?;
    let listeners = Listeners::from_settings(&settings)?;
    let mut links = replication::links(&settings, &path)?;
    crate::archive::link(&mut links, &settings, &path)?;
    allow_many_files();

    tracing::info!("Surety {} is opening {path:?}", env!("CARGO_PKG_VERSION"));
    // Until the handlers are in place a signal ends the process, which is safe at any point of recovery.
    let server = Server::start(Arc::new(disk), settings, links, |_| {})?;
    let served = serve(&server, &listeners);
    served.and(server.close()).inspect(|()| tracing::info!("stopped cleanly"))
}

/// Each connection and each table takes a descriptor, and the usual soft limit is only 1,024.
fn allow_many_files() {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        tracing::warn!("could not raise the limit on open files: {error}");
    }
}

/// Returns after a signal, or with an error once the engine has failed.
fn serve(server: &Arc<Server>, listeners: &Listeners) -> Result<()> {
    let system = |cause| error!(SYSTEM_ERROR, "could not watch for signals: {cause}");
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGHUP]).map_err(system)?;
    let (engine, watch) = (server.engine().clone(), signals.handle());
    let end_with_engine = move || {
        engine.wait_until_stopped();
        watch.close();
    };
    thread::Builder::new().name("watch".into()).spawn(end_with_engine).map_err(system)?;

    let service = Service::start(server.clone(), listeners)?;
    for _ in signals.forever().take_while(|&signal| signal == SIGHUP) {
        tracing::warn!("SIGHUP has no effect: settings are read only at the start");
    }
    tracing::info!("stopping");
    service.stop();
    if let Some(reason) = server.engine().failure() {
        bail!(SYSTEM_ERROR, "the database has stopped, and recovers at the next start: {reason}");
    }
    Ok(())
}
