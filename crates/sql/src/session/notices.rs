//! Sends a function's notices while its statement runs, which may be for long, or wait for a lock.
//!
//! Whoever raises one has only the [`Context`], and the client is lent to the statement for its rows. So for the length
//! of a request the client sits in a cell that both can reach.

use std::cell::RefCell;
use std::ptr::NonNull;

use surety_types::{Error, Result};

use super::{Binary, Client, Column, Context, Row, Severity, Tag};

type Cell<'a> = RefCell<&'a mut dyn Client>;

/// The client of the request that is running. Only [`with_client`] makes one.
pub(super) struct Listener(NonNull<Cell<'static>>);

// SAFETY: a context has a listener only while `with_client` borrows it mutably, so it cannot go to another thread with one.
unsafe impl Send for Listener {}
// SAFETY: it is used only through a mutable context.
unsafe impl Sync for Listener {}

/// Takes the listener away again, also after a panic.
struct Listening<'a>(&'a mut Context);

impl Drop for Listening<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.listener = None;
    }
}

#[inline]
pub(super) fn with_client<T>(
    cx: &mut Context,
    client: &mut dyn Client,
    work: impl FnOnce(&mut Context, &mut dyn Client) -> T,
) -> T {
    let cell: Cell = RefCell::new(client);
    let listening = Listening(cx);
    listening.0.listener = Some(Listener(NonNull::from(&cell).cast()));
    work(listening.0, &mut Shared(&cell))
}

impl Context {
    /// Sends the notices so far, if there is a client to hear them.
    pub fn deliver_notices(&mut self) -> Result<()> {
        let Some(Listener(cell)) = self.listener.as_ref().filter(|_| !self.notices.is_empty()) else { return Ok(()) };
        // SAFETY: `with_client` removes the listener before its cell ends, and the reference does not outlive this call.
        let mut client = unsafe { cell.as_ref() }.borrow_mut();
        self.send_notices(*client);
        client.deliver()
    }
}

struct Shared<'a, 'b>(&'a Cell<'b>);

impl Client for Shared<'_, '_> {
    fn columns(&mut self, columns: &[Column], binary: &Binary) {
        self.0.borrow_mut().columns(columns, binary);
    }

    fn row(&mut self, row: Row) -> Result<()> {
        self.0.borrow_mut().row(row)
    }

    fn complete(&mut self, tag: Option<&Tag>) {
        self.0.borrow_mut().complete(tag);
    }

    fn notice(&mut self, severity: Severity, notice: &Error) {
        self.0.borrow_mut().notice(severity, notice);
    }

    fn start_copy_in(&mut self, binary: bool, columns: usize) -> Result<()> {
        self.0.borrow_mut().start_copy_in(binary, columns)
    }

    fn copy_in(&mut self, buffer: &mut Vec<u8>) -> Result<bool> {
        self.0.borrow_mut().copy_in(buffer)
    }

    fn start_copy_out(&mut self, binary: bool, columns: usize) {
        self.0.borrow_mut().start_copy_out(binary, columns);
    }

    fn copy_out(&mut self, row: &[u8]) -> Result<()> {
        self.0.borrow_mut().copy_out(row)
    }

    fn end_copy_out(&mut self) {
        self.0.borrow_mut().end_copy_out();
    }
}
