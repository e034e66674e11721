//! LISTEN and NOTIFY.
//!
//! Both take effect at commit. Transactions that use them commit one at a time, so every listener hears notifications
//! in commit order, and hears all that commit after its LISTEN did. Nothing here outlives the process,
//! except that a prepared transaction's notifications go into its record, and out once COMMIT PREPARED has finished.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use surety_os::sync::Gate;
use surety_types::{Oid, Result, bail, error};

use super::{Backend, Context};

const CHANNEL_MAX_BYTES: usize = 63;
const PAYLOAD_MAX_BYTES: usize = 7999;
/// While a listener has this much unread, a transaction that would send it more cannot commit.
const MAILBOX_MAX_BYTES: usize = 256 << 20;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Notification {
    pub sender: i32,
    pub channel: String,
    pub payload: String,
}

/// What a connection has been sent and has not yet passed on to its client.
#[derive(Default)]
pub(super) struct Mailbox {
    unread: Mutex<Vec<Arc<Notification>>>,
    bytes: AtomicUsize,
}

impl Mailbox {
    fn put(&self, notification: &Arc<Notification>) {
        let mut unread = self.unread.lock();
        unread.push(notification.clone());
        self.bytes
            .fetch_add(size_of::<Notification>() + notification.channel.len() + notification.payload.len(), Relaxed);
    }

    #[inline]
    pub fn take(&self) -> Vec<Arc<Notification>> {
        if self.bytes.load(Relaxed) == 0 {
            return Vec::new();
        }
        let mut unread = self.unread.lock();
        self.bytes.store(0, Relaxed);
        std::mem::take(&mut unread)
    }
}

/// The listeners of each channel of each database, by process id.
type Listeners = BTreeMap<(Oid, String), BTreeMap<i32, Arc<Backend>>>;
pub(super) type Channels = Gate<Listeners>;

enum Action {
    Listen(String),
    /// `None` stands for every channel.
    Unlisten(Option<String>),
    Notify(Arc<Notification>),
}

/// One connection's channels, and what its transaction will do at commit.
#[derive(Default)]
pub(crate) struct Notifications {
    pub listening: BTreeSet<String>,
    pending: Vec<Action>,
}

impl Notifications {
    pub(super) fn mark(&self) -> usize {
        self.pending.len()
    }

    pub(super) fn roll_back_to(&mut self, mark: usize) {
        self.pending.truncate(mark);
    }

    pub(super) fn listen(&mut self, channel: &str) {
        self.pending.push(Action::Listen(channel.to_owned()));
    }

    pub(super) fn unlisten(&mut self, channel: Option<&str>) {
        if !self.listening.is_empty() || !self.pending.is_empty() {
            self.pending.push(Action::Unlisten(channel.map(str::to_owned)));
        }
    }
}

impl Context {
    pub fn notify(&mut self, channel: &str, payload: &str) -> Result<()> {
        match (channel.len(), payload.len()) {
            (0, _) => bail!(INVALID_PARAMETER_VALUE, "channel name cannot be empty"),
            (length, _) if length > CHANNEL_MAX_BYTES => bail!(INVALID_PARAMETER_VALUE, "channel name too long"),
            (_, length) if length > PAYLOAD_MAX_BYTES => bail!(INVALID_PARAMETER_VALUE, "payload string too long"),
            _ => {}
        }
        let notification =
            Notification { sender: self.pid(), channel: channel.to_owned(), payload: payload.to_owned() };
        self.notifications.pending.push(Action::Notify(Arc::new(notification)));
        Ok(())
    }

    /// The share of its limit that the fullest mailbox holds.
    pub fn notification_queue_usage(&self) -> f64 {
        let fullest = self.server.backends().iter().map(|backend| backend.mailbox.bytes.load(Relaxed)).max();
        (fullest.unwrap_or(0) as f64 / MAILBOX_MAX_BYTES as f64).min(1.0)
    }
}

/// Runs `commit`, and if that succeeds carries out the transaction's actions.
#[inline]
pub(super) fn around_commit(cx: &mut Context, commit: fn(&mut Context) -> Result<()>) -> Result<()> {
    if cx.notifications.pending.is_empty() {
        return commit(cx);
    }
    let (actions, server, database) =
        (std::mem::take(&mut cx.notifications.pending), cx.server.clone(), cx.catalog.database());
    let outgoing = outgoing(&actions);
    let mut listeners = server.channels.lock();
    check_room(&listeners, database, &outgoing)?;
    commit(cx)?;
    for action in &actions {
        match action {
            Action::Listen(channel) => {
                cx.notifications.listening.insert(channel.clone());
                listeners.entry((database, channel.clone())).or_default().insert(cx.pid(), cx.backend.clone());
            }
            Action::Unlisten(Some(channel)) => leave(cx, &mut listeners, channel),
            Action::Unlisten(None) => leave_all(cx, &mut listeners),
            Action::Notify(_) => {}
        }
    }
    outgoing.iter().for_each(|notification| deliver(&listeners, database, notification));
    Ok(())
}

/// Hands the transaction's notifications to the engine, each as its sender's pid (little-endian), its channel, a zero
/// byte and its payload.
pub(super) fn before_prepare(cx: &mut Context) -> Result<()> {
    let actions = std::mem::take(&mut cx.notifications.pending);
    if actions.is_empty() {
        return Ok(());
    }
    if actions.iter().any(|action| !matches!(action, Action::Notify(_))) {
        bail!(FEATURE_NOT_SUPPORTED, "cannot PREPARE a transaction that has executed LISTEN or UNLISTEN");
    }
    let outgoing = outgoing(&actions);
    check_room(&cx.server.channels.lock(), cx.catalog.database(), &outgoing)?;
    for Notification { sender, channel, payload } in outgoing.iter().map(|notification| &**notification) {
        cx.engine.keep_notification([&sender.to_le_bytes(), channel.as_bytes(), &[0], payload.as_bytes()].concat());
    }
    Ok(())
}

#[inline]
pub(super) fn send_prepared(cx: &Context, stored: &[Vec<u8>]) {
    if stored.is_empty() {
        return;
    }
    let decode = |bytes: &Vec<u8>| {
        let (sender, text) = bytes.split_first_chunk()?;
        let (channel, payload) = str::from_utf8(text).ok()?.split_once('\0')?;
        Some(Notification { sender: i32::from_le_bytes(*sender), channel: channel.into(), payload: payload.into() })
    };
    let listeners = cx.server.channels.lock();
    stored.iter().filter_map(decode).for_each(|each| deliver(&listeners, cx.catalog.database(), &Arc::new(each)));
}

/// The notifications among the actions, each once.
fn outgoing(actions: &[Action]) -> Vec<Arc<Notification>> {
    let mut seen = BTreeSet::new();
    let all = actions.iter().filter_map(|action| if let Action::Notify(each) = action { Some(each) } else { None });
    all.filter(|&notification| seen.insert(notification)).cloned().collect()
}

fn check_room(listeners: &Listeners, database: Oid, outgoing: &[Arc<Notification>]) -> Result<()> {
    let mut recipients = outgoing.iter().flat_map(|notification| audience(listeners, database, notification));
    match recipients.find(|backend| backend.mailbox.bytes.load(Relaxed) >= MAILBOX_MAX_BYTES) {
        Some(slow) => Err(error!(PROGRAM_LIMIT_EXCEEDED, "too many notifications in the NOTIFY queue")
            .with_detail(format!("The connection with PID {} is not reading its notifications.", slow.pid))),
        None => Ok(()),
    }
}

fn deliver(listeners: &Listeners, database: Oid, notification: &Arc<Notification>) {
    for backend in audience(listeners, database, notification) {
        backend.mailbox.put(notification);
        backend.peer.iter().for_each(|peer| peer.wake());
    }
}

fn audience<'a>(
    listeners: &'a Listeners,
    database: Oid,
    notification: &Notification,
) -> impl Iterator<Item = &'a Arc<Backend>> + use<'a> {
    listeners.get(&(database, notification.channel.clone())).into_iter().flat_map(BTreeMap::values)
}

fn leave(cx: &mut Context, listeners: &mut Listeners, channel: &str) {
    cx.notifications.listening.remove(channel);
    let key = (cx.catalog.database(), channel.to_owned());
    if let Some(audience) = listeners.get_mut(&key) {
        audience.remove(&cx.pid());
        if audience.is_empty() {
            listeners.remove(&key);
        }
    }
}

fn leave_all(cx: &mut Context, listeners: &mut Listeners) {
    std::mem::take(&mut cx.notifications.listening).iter().for_each(|channel| leave(cx, listeners, channel));
}

pub(super) fn disconnect(cx: &mut Context) {
    if !cx.notifications.listening.is_empty() {
        let server = cx.server.clone();
        leave_all(cx, &mut server.channels.lock());
    }
}
