//! A connection: one method for each request that a client can make.
//!
//! A method that fails has already undone what the error spoiled, and its error's position counts characters, not
//! bytes. Methods may wait, for a lock, the log or the client, so they belong in a task that can be parked.

use std::sync::Arc;
use std::time::Duration;

use surety_types::{Error, Oid, Result, SqlState, error};

use super::client::Collector;
use super::prepared::{self, Prepared};
use super::script::ScriptRunner;
use super::transaction::{self, Block};
use super::{
    Answer, Binary, Client, Column, Context, Notification, Progress, TransactionStatus, errors, notices, notify, portal,
};
use crate::settings::{self, Encoding, SettingStack, Settings, Source};
use crate::{access, ddl};

pub struct Connection {
    cx: Context,
    scripts: ScriptRunner,
    /// The settings as the client last heard of them.
    reported: Option<Arc<Settings>>,
    /// The same for its session user and its current user.
    reported_users: [Oid; 2],
}

impl Connection {
    /// For a connection that has moved to another thread.
    pub fn share_plans(&mut self, pool: Arc<super::PlanPool>) {
        self.cx.pools.shared = pool;
    }

    /// Checks the user and the database, and lays the database's settings and then the client's over the server's.
    pub(super) fn open(cx: Context, requested: &[(String, String)]) -> Result<Connection> {
        let mut connection =
            Connection { cx, scripts: ScriptRunner::default(), reported: None, reported_users: Default::default() };
        let cx = &mut connection.cx;
        cx.start_statement()?;
        let database = access::admit(cx)?;
        cx.backend.activity.lock().database = cx.catalog.database();
        let mut base = cx.server.settings();
        if cx.server.is_in_recovery() {
            Arc::make_mut(&mut base).set("in_hot_standby", "on", Source::Override)?;
        } else {
            ddl::drop_abandoned(cx)?;
        }
        cx.end_statement();
        transaction::commit_locally(cx)?;

        access::initial_settings(cx, &mut base, database.as_deref(), requested)?;
        cx.settings = SettingStack::new(base);
        cx.end_requests();
        Ok(connection)
    }

    /// Runs any number of statements as one simple query, and returns the answer to the last.
    pub fn query(&mut self, text: &str) -> Result<Answer> {
        self.query_with_input(text, &[])
    }

    /// The same, with the data for a `COPY ... FROM STDIN`.
    pub fn query_with_input(&mut self, text: &str, copy_input: &[u8]) -> Result<Answer> {
        self.collect(copy_input, |connection, collector| connection.simple_query(text, collector))
    }

    /// Runs one statement, with its parameters in text form.
    pub fn query_with_parameters(&mut self, text: &str, parameters: &[Option<&str>]) -> Result<Answer> {
        let parameters: Vec<_> = parameters.iter().map(|parameter| parameter.map(str::as_bytes)).collect();
        self.collect(&[], |connection, collector| {
            connection.parse("", text, &[])?;
            connection.bind("", "", &parameters, &Binary::None, Binary::None)?;
            collector.columns(connection.describe_portal("")?.0.unwrap_or_default(), &Binary::None);
            connection.execute_portal("", None, collector)?;
            connection.sync()
        })
    }

    fn collect(
        &mut self,
        copy_input: &[u8],
        run: impl FnOnce(&mut Self, &mut Collector) -> Result<()>,
    ) -> Result<Answer> {
        let mut collector = Collector { copy_input, ..Collector::default() };
        let outcome = run(self, &mut collector);
        self.send_notices(&mut collector);
        self.report_settings(&mut |_, _| {});
        self.ready();
        let notifications = self.take_notifications();
        outcome.map(|()| Answer { notices: collector.notices, notifications, ..collector.last })
    }

    pub fn simple_query(&mut self, text: &str, client: &mut dyn Client) -> Result<()> {
        self.cx.start_request();
        self.cx.report_statement(text);
        self.cx.statements.unnamed = None;
        portal::close(&mut self.cx, "");
        let outcome = notices::with_client(&mut self.cx, client, |cx, client| self.scripts.run(cx, text, client));
        if outcome.is_ok() {
            self.cx.log_if_slow(text);
        }
        self.settle(outcome, text)
    }

    pub fn parse(&mut self, name: &str, text: &str, parameter_types: &[Oid]) -> Result<()> {
        let outcome = self.start_message().and_then(|cx| {
            cx.report_statement(text);
            prepared::parse(cx, name, text, parameter_types)
        });
        self.settle(outcome, text)
    }

    pub fn bind(
        &mut self,
        portal: &str,
        statement: &str,
        parameters: &[Option<&[u8]>],
        binary_parameters: &Binary,
        binary_results: Binary,
    ) -> Result<()> {
        let bind = |cx| portal::bind(cx, portal, statement, parameters, binary_parameters, binary_results);
        let outcome = self.start_message().and_then(bind);
        self.settle(outcome, "")
    }

    pub fn describe_statement(&mut self, name: &str) -> Result<Arc<Prepared>> {
        let outcome = self.cx.statements.get(name).cloned().and_then(|statement| self.describable(statement));
        self.settle(outcome, "")
    }

    /// The portal's columns, if it has any, and their forms.
    pub fn describe_portal(&mut self, name: &str) -> Result<(Option<&[Column]>, &Binary)> {
        let statement = portal::find(&mut self.cx.portals, "portal", name).map(|portal| portal.statement.clone());
        let outcome = statement.and_then(|statement| self.describable(statement));
        self.settle(outcome, "")?;
        let portal = &self.cx.portals[name];
        Ok((portal.statement.columns.as_deref(), &portal.binary))
    }

    fn describable(&self, statement: Arc<Prepared>) -> Result<Arc<Prepared>> {
        if statement.columns.is_some() {
            self.cx.transaction.require_not_failed()?;
        }
        Ok(statement)
    }

    pub fn execute_portal(&mut self, name: &str, row_limit: Option<u64>, client: &mut dyn Client) -> Result<Progress> {
        let outcome = self.start_message().and_then(|cx| {
            if cx.logs_statements()
                && let Some(statement) = cx.portals.get(name).map(|portal| &portal.statement)
            {
                cx.log_statement(&statement.text, statement.tree.as_ref().map(|tree| cx.log_class(tree)));
            }
            let timed = cx.settings().slow_statement.and_then(|_| Some(cx.portals.get(name)?.statement.clone()));
            let finished = notices::with_client(cx, client, |cx, client| portal::execute(cx, name, row_limit, client))?;
            cx.end_statement();
            if cx.transaction.ends_with_statement {
                transaction::end_implicit(cx)?;
            }
            timed.inspect(|statement| cx.log_if_slow(&statement.text));
            cx.transaction.mark_implicit_block();
            cx.send_notices(client);
            let Some(tag) = finished else { return Ok(Progress::Suspended) };
            client.complete(tag.as_ref());
            Ok(Progress::Complete)
        });
        self.settle(outcome, "")
    }

    pub fn close_statement(&mut self, name: &str) {
        if name.is_empty() {
            self.cx.statements.unnamed = None;
        }
        self.cx.statements.named.remove(name);
    }

    pub fn close_portal(&mut self, name: &str) {
        portal::close(&mut self.cx, name);
    }

    /// Ends a series of extended-protocol requests, and commits them unless they are in a transaction block.
    pub fn sync(&mut self) -> Result<()> {
        self.cx.end_statement();
        let outcome = transaction::end_implicit(&mut self.cx);
        self.settle(outcome, "")
    }

    /// Treats the current request as failed. It does no harm to call this twice.
    pub fn fail(&mut self) {
        self.cx.identity.stop_acting();
        self.cx.end_statement();
        transaction::fail(&mut self.cx);
    }

    pub(super) fn start_message(&mut self) -> Result<&mut Context> {
        self.cx.start_request();
        self.cx.start_statement()?;
        Ok(&mut self.cx)
    }

    #[inline]
    pub(super) fn settle<T>(&mut self, outcome: Result<T>, text: &str) -> Result<T> {
        outcome.map_err(|mut error| {
            if errors::is_interruption(&error) {
                error = self.cx.interruption();
            }
            if error.state == SqlState::DEADLOCK_DETECTED {
                self.cx.backend.counts.deadlocks.raise();
            }
            self.fail();
            error.position = error
                .position
                .and_then(|offset| text.get(..offset).filter(|_| !text.is_empty()))
                .map(|before| before.chars().count());
            error
        })
    }

    /// Ends a round of requests.
    #[inline]
    pub fn ready(&mut self) -> TransactionStatus {
        self.cx.end_requests();
        self.cx.transaction.status()
    }

    /// The notifications that have come, unless a transaction is running.
    #[inline]
    pub fn take_notifications(&self) -> Vec<Arc<Notification>> {
        if self.cx.transaction.block == Block::Idle { self.cx.backend.mailbox.take() } else { Vec::new() }
    }

    #[inline]
    pub fn encoding(&self) -> Encoding {
        self.cx.settings().client_encoding
    }

    pub fn settings(&self) -> &Settings {
        self.cx.settings()
    }

    pub(crate) fn context(&self) -> &Context {
        &self.cx
    }

    pub(crate) fn context_mut(&mut self) -> &mut Context {
        &mut self.cx
    }

    pub fn is_replication(&self) -> bool {
        self.cx.backend.is_replication
    }

    /// Starts a request that is not SQL.
    pub fn start_command(&mut self, text: &str) {
        self.cx.start_request();
        surety_os::memory::grant(None);
        self.cx.report_statement(text);
    }

    /// Fails if such a request must stop, and lets other connections run.
    pub fn check_cancel(&self) -> Result<()> {
        self.cx.check_now()
    }

    pub fn sleep(&self, duration: Duration) -> Result<()> {
        self.cx.sleep(Some(duration))
    }

    pub fn pid(&self) -> i32 {
        self.cx.pid()
    }

    /// What a cancel request must quote.
    pub fn secret(&self) -> &[u8] {
        &self.cx.backend.secret
    }

    #[inline]
    pub fn send_notices(&mut self, client: &mut dyn Client) {
        self.cx.send_notices(client);
    }

    /// Reports each setting that clients track, if it has changed since the last call.
    pub fn report_settings(&mut self, report: &mut dyn FnMut(&str, &str)) {
        let users = [self.cx.identity.session(), self.cx.identity.outer()];
        if std::mem::replace(&mut self.reported_users, users) != users {
            for name in ["is_superuser", "session_authorization"] {
                report(name, &self.cx.show_setting(name).unwrap_or_default());
            }
        }
        let now = self.cx.settings();
        if self.reported.as_ref().is_some_and(|reported| Arc::ptr_eq(reported, now)) {
            return;
        }
        self.cx.backend.activity.lock().application = now.show("application_name").unwrap_or_default().into();
        for parameter in settings::parameters().filter(|parameter| parameter.reported) {
            let value = now.value(parameter);
            if self.reported.as_ref().is_none_or(|reported| reported.value(parameter) != value) {
                report(parameter.name, &value.show(parameter.unit()));
            }
        }
        self.reported = Some(now.clone());
    }

    /// The last word to the client, if the connection has been told to end.
    pub fn termination(&self) -> Option<Error> {
        self.cx.backend.termination.get().cloned()
    }

    /// The nearest of the timeouts that run while the client is silent, and its error.
    fn idle_timeout(&self) -> Option<(Duration, fn() -> Error)> {
        let settings = self.cx.settings();
        if self.cx.transaction.block == Block::Idle {
            let error = || error!(IDLE_SESSION_TIMEOUT, "terminating connection due to idle-session timeout");
            return settings.idle_session_timeout.map(|limit| (limit, error as fn() -> Error));
        }
        let error =
            || error!(IDLE_IN_TRANSACTION_SESSION_TIMEOUT, "terminating connection due to idle-in-transaction timeout");
        let idle = settings.idle_in_transaction_timeout.map(|limit| (limit, error as fn() -> Error));
        let whole =
            self.cx.transaction_time_left().map(|left| (left, super::interrupt::transaction_timeout as fn() -> Error));
        idle.into_iter().chain(whole).min_by_key(|(limit, _)| *limit)
    }

    /// How long the client may stay silent from now on.
    #[inline]
    pub fn idle_limit(&self) -> Option<Duration> {
        self.idle_timeout().map(|(limit, _)| limit)
    }

    /// Tells the connection to end, because its client has been silent for the `idle_limit`.
    pub fn time_out_idle(&self) {
        if let Some((_, error)) = self.idle_timeout() {
            self.cx.backend.terminate(error());
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        // A task that is being unwound can no longer wait, and the engine's session rolls itself back.
        if !std::thread::panicking() {
            self.tidy_up();
        }
        self.cx.log_disconnection();
        self.cx.server.unregister(self.cx.pid());
    }
}

impl Connection {
    fn tidy_up(&mut self) {
        portal::close_where(&mut self.cx, |_| true);
        transaction::roll_back(&mut self.cx);
        self.cx.release_advisory_locks();
        self.cx.stop_interrupts();
        notify::disconnect(&mut self.cx);
        if self.cx.catalog.temporary_schema().is_some() {
            transaction::ensure_started(&mut self.cx);
            let outcome = ddl::disconnect(&mut self.cx).and_then(|()| transaction::commit_locally(&mut self.cx));
            if let Err(error) = outcome {
                transaction::roll_back(&mut self.cx);
                tracing::warn!(code = %error.state, "could not drop a connection's temporary tables: {:?}", error.message);
            }
        }
    }
}
