//! The destination of a running statement's rows.

use surety_types::{Result, Value};

use super::{Binary, Client, Column, Context, Row};
use crate::exec::RowStore;

pub(crate) struct Output<'a> {
    pub client: &'a mut dyn Client,
    binary: &'a Binary,
    /// A simple query's rows are announced by their columns; a portal's client asks for those by itself.
    announces: bool,
    /// Takes the rows in place of the client, when it wants them a few at a time.
    store: Option<&'a mut RowStore>,
}

impl<'a> Output<'a> {
    pub(super) fn simple(client: &'a mut dyn Client) -> Self {
        Output { client, binary: &Binary::None, announces: true, store: None }
    }

    pub(super) fn portal(client: &'a mut dyn Client, binary: &'a Binary, store: Option<&'a mut RowStore>) -> Self {
        Output { client, binary, announces: false, store }
    }

    /// A binary cursor decides the form of its rows, unless a portal has.
    pub(super) fn prefer_binary(&mut self) {
        if self.announces {
            self.binary = &Binary::All;
        }
    }

    pub(super) fn begin(&mut self, cx: &mut Context, columns: &[Column]) {
        if self.announces {
            cx.send_notices(self.client);
            self.client.columns(columns, self.binary);
        }
    }

    #[inline]
    pub(super) fn row(&mut self, cx: &mut Context, columns: &[Column], values: &[Value]) -> Result<()> {
        cx.send_notices(self.client);
        match &mut self.store {
            Some(store) => store.push(cx, values),
            None => self.client.row(Row {
                values,
                columns,
                binary: self.binary,
                encoding: cx.settings().client_encoding,
                context: cx,
            }),
        }
    }
}
