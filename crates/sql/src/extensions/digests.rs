//! `pgcrypto`: its hashes and random bytes.

use hmac::{KeyInit, Mac, SimpleHmac};
use sha2::Digest;
use surety_types::{Result, Type, Value, bail};

use crate::ir::SystemFunction as F;

const BYTEA: Type = Type::BYTEA;
const MAX_RANDOM_BYTES: i64 = 1024;

pub(super) static FUNCTIONS: &[F] = &[
    F::new("surety_digest", &[BYTEA, Type::TEXT], BYTEA, |_, args| hash(args[1].str(), args[0].bytes(), None)).stable(),
    F::new("surety_hmac", &[BYTEA, BYTEA, Type::TEXT], BYTEA, |_, args| {
        hash(args[2].str(), args[0].bytes(), Some(args[1].bytes()))
    })
    .stable(),
    F::new("surety_random_bytes", &[Type::INT4], BYTEA, |_, args| {
        if !(1..=MAX_RANDOM_BYTES).contains(&args[0].int()) {
            bail!(EXTERNAL_ROUTINE_INVOCATION_EXCEPTION, "Length not in range");
        }
        let mut bytes = vec![0; args[0].int() as usize];
        surety_os::random::fill(&mut bytes);
        Ok(bytes.into())
    }),
];

/// With a key, the HMAC.
fn hash(algorithm: &str, data: &[u8], key: Option<&[u8]>) -> Result<Value> {
    macro_rules! by {
        ($hash:ty) => {
            match key.map(|key| SimpleHmac::<$hash>::new_from_slice(key).expect("HMAC takes a key of any length")) {
                Some(keyed) => keyed.chain_update(data).finalize().into_bytes().to_vec(),
                None => <$hash>::digest(data).to_vec(),
            }
        };
    }
    Ok(Value::from(match algorithm.to_ascii_lowercase().as_str() {
        "md5" => by!(md5::Md5),
        "sha1" => by!(sha1::Sha1),
        "sha224" => by!(sha2::Sha224),
        "sha256" => by!(sha2::Sha256),
        "sha384" => by!(sha2::Sha384),
        "sha512" => by!(sha2::Sha512),
        _ => bail!(INVALID_PARAMETER_VALUE, "Cannot use \"{algorithm}\": No such hash algorithm"),
    }))
}
