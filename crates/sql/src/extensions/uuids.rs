//! `uuid-ossp`: the UUIDs of versions 1, 3 and 5.

use sha2::Digest;
use surety_types::{Result, Type, Value};
use uuid::Builder;

use crate::ir::SystemFunction as F;
use crate::session::{self, Context};

const UUID: Type = Type::UUID;

pub(super) static FUNCTIONS: &[F] = &[
    F::new("surety_uuid_v1", &[], UUID, of_time),
    F::new("surety_uuid_v3", &[UUID, Type::TEXT], UUID, |_, args| {
        Ok(value(Builder::from_md5_bytes(of_name::<md5::Md5>(args))))
    })
    .stable(),
    F::new("surety_uuid_v5", &[UUID, Type::TEXT], UUID, |_, args| {
        Ok(value(Builder::from_sha1_bytes(of_name::<sha1::Sha1>(args))))
    })
    .stable(),
];

fn value(builder: Builder) -> Value {
    Value::Uuid(builder.into_uuid().into_bytes())
}

fn of_name<Hash: Digest>(args: &[Value]) -> [u8; 16] {
    let hash = Hash::new().chain_update(args[0].uuid()).chain_update(args[1].str()).finalize();
    std::array::from_fn(|at| hash[at])
}

/// The clock sequence and the node are random, and the node has the multicast bit, which no network card has.
fn of_time(_: &mut Context, _: &[Value]) -> Result<Value> {
    /// From 1582-10-15, where these UUIDs count from, to 2000-01-01.
    const EPOCH_MICROS: i64 = 152_384 * 86_400 * 1_000_000;
    let [high, low, mut node @ ..] = surety_os::random::u64().to_le_bytes();
    node[0] |= 1;
    let ticks = (session::now() + EPOCH_MICROS).cast_unsigned() * 10;
    Ok(value(Builder::from_gregorian_timestamp(ticks, u16::from_be_bytes([high, low]), &node)))
}
