//! The time zone abbreviations that input accepts, with the meanings of PostgreSQL's default set.

use Meaning::{Of, Standard, Summer};

#[derive(Clone, Copy)]
pub(super) enum Meaning {
    /// Minutes east of Greenwich.
    Standard(i32),
    Summer(i32),
    /// Whatever it meant in this zone at the time.
    Of(&'static str),
}

pub(super) fn find(lowercase: &str) -> Option<Meaning> {
    TABLE.binary_search_by_key(&lowercase, |entry| entry.0).ok().map(|at| TABLE[at].1)
}

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    TABLE.iter().map(|entry| entry.0)
}

#[rustfmt::skip]
static TABLE: &[(&str, Meaning)] = &[
    ("acdt", Summer(630)), ("acsst", Summer(630)), ("acst", Standard(570)), ("act", Standard(-300)),
    ("acwst", Standard(525)), ("adt", Summer(-180)), ("aedt", Summer(660)), ("aesst", Summer(660)),
    ("aest", Standard(600)), ("aft", Standard(270)), ("akdt", Summer(-480)), ("akst", Standard(-540)),
    ("almst", Summer(420)), ("almt", Standard(360)), ("amst", Of("Asia/Yerevan")), ("amt", Standard(-240)),
    ("anast", Of("Asia/Anadyr")), ("anat", Of("Asia/Anadyr")), ("arst", Of("America/Argentina/Buenos_Aires")),
    ("art", Of("America/Argentina/Buenos_Aires")), ("ast", Standard(-240)), ("awsst", Summer(540)),
    ("awst", Standard(480)), ("azost", Summer(0)), ("azot", Standard(-60)), ("azst", Of("Asia/Baku")),
    ("azt", Of("Asia/Baku")), ("bdst", Summer(120)), ("bdt", Standard(360)), ("bnt", Standard(480)),
    ("bort", Standard(480)), ("bot", Standard(-240)), ("bra", Standard(-180)), ("brst", Summer(-120)),
    ("brt", Standard(-180)), ("bst", Summer(60)), ("btt", Standard(360)), ("cadt", Summer(630)),
    ("cast", Standard(570)), ("cct", Standard(480)), ("cdt", Summer(-300)), ("cest", Summer(120)),
    ("cet", Standard(60)), ("cetdst", Summer(120)), ("chadt", Summer(825)), ("chast", Standard(765)),
    ("chut", Standard(600)), ("ckt", Of("Pacific/Rarotonga")), ("clst", Summer(-180)),
    ("clt", Of("America/Santiago")), ("cot", Standard(-300)), ("cst", Standard(-360)), ("cxt", Standard(420)),
    ("davt", Of("Antarctica/Davis")), ("ddut", Standard(600)), ("easst", Of("Pacific/Easter")),
    ("east", Of("Pacific/Easter")), ("eat", Standard(180)), ("edt", Summer(-240)), ("eest", Summer(180)),
    ("eet", Standard(120)), ("eetdst", Summer(180)), ("egst", Summer(0)), ("egt", Standard(-60)),
    ("est", Standard(-300)), ("fet", Standard(180)), ("fjst", Summer(780)), ("fjt", Standard(720)),
    ("fkst", Of("Atlantic/Stanley")), ("fkt", Of("Atlantic/Stanley")), ("fnst", Summer(-60)),
    ("fnt", Standard(-120)), ("galt", Standard(-360)), ("gamt", Standard(-540)), ("gest", Of("Asia/Tbilisi")),
    ("get", Of("Asia/Tbilisi")), ("gft", Standard(-180)), ("gilt", Standard(720)), ("gmt", Standard(0)),
    ("gyt", Of("America/Guyana")), ("hkt", Standard(480)), ("hst", Standard(-600)), ("ict", Standard(420)),
    ("idt", Summer(180)), ("iot", Of("Indian/Chagos")), ("irkst", Of("Asia/Irkutsk")), ("irkt", Of("Asia/Irkutsk")),
    ("irt", Standard(210)), ("ist", Standard(120)), ("jayt", Standard(540)), ("jst", Standard(540)),
    ("kdt", Summer(600)), ("kgst", Summer(360)), ("kgt", Of("Asia/Bishkek")), ("kost", Of("Pacific/Kosrae")),
    ("krast", Of("Asia/Krasnoyarsk")), ("krat", Of("Asia/Krasnoyarsk")), ("kst", Standard(540)),
    ("lhdt", Of("Australia/Lord_Howe")), ("lhst", Standard(630)), ("ligt", Standard(600)),
    ("lint", Of("Pacific/Kiritimati")), ("lkt", Of("Asia/Colombo")), ("magst", Of("Asia/Magadan")),
    ("magt", Of("Asia/Magadan")), ("mart", Standard(-570)), ("mawt", Of("Antarctica/Mawson")),
    ("mdt", Summer(-360)), ("mest", Summer(120)), ("mesz", Summer(120)), ("met", Standard(60)),
    ("metdst", Summer(120)), ("mez", Standard(60)), ("mht", Standard(720)), ("mmt", Standard(390)),
    ("mpt", Standard(600)), ("msd", Summer(240)), ("msk", Of("Europe/Moscow")), ("mst", Standard(-420)),
    ("must", Summer(300)), ("mut", Standard(240)), ("mvt", Standard(300)), ("myt", Standard(480)),
    ("ndt", Summer(-150)), ("nft", Standard(-210)), ("novst", Of("Asia/Novosibirsk")),
    ("novt", Of("Asia/Novosibirsk")), ("npt", Standard(345)), ("nst", Standard(-210)), ("nut", Of("Pacific/Niue")),
    ("nzdt", Summer(780)), ("nzst", Standard(720)), ("nzt", Standard(720)), ("omsst", Of("Asia/Omsk")),
    ("omst", Of("Asia/Omsk")), ("pdt", Summer(-420)), ("pet", Standard(-300)), ("petst", Of("Asia/Kamchatka")),
    ("pett", Of("Asia/Kamchatka")), ("pgt", Standard(600)), ("pht", Standard(480)), ("pkst", Summer(360)),
    ("pkt", Standard(300)), ("pmdt", Summer(-120)), ("pmst", Standard(-180)), ("pont", Standard(660)),
    ("pst", Standard(-480)), ("pwt", Standard(540)), ("pyst", Summer(-180)), ("pyt", Of("America/Asuncion")),
    ("ret", Standard(240)), ("sadt", Summer(630)), ("sast", Standard(120)), ("sct", Standard(240)),
    ("sgt", Of("Asia/Singapore")), ("taht", Standard(-600)), ("tft", Standard(300)), ("tjt", Standard(300)),
    ("tkt", Of("Pacific/Fakaofo")), ("tmt", Of("Asia/Ashgabat")), ("tot", Standard(780)), ("trut", Standard(600)),
    ("tvt", Standard(720)), ("uct", Standard(0)), ("ulast", Summer(540)), ("ulat", Of("Asia/Ulaanbaatar")),
    ("ut", Standard(0)), ("utc", Standard(0)), ("uyst", Summer(-120)), ("uyt", Standard(-180)),
    ("uzst", Summer(360)), ("uzt", Standard(300)), ("vet", Of("America/Caracas")),
    ("vlast", Of("Asia/Vladivostok")), ("vlat", Of("Asia/Vladivostok")), ("volt", Of("Europe/Volgograd")),
    ("vut", Standard(660)), ("wadt", Summer(480)), ("wakt", Standard(720)), ("wast", Standard(420)),
    ("wat", Standard(60)), ("wdt", Summer(540)), ("wet", Standard(0)), ("wetdst", Summer(60)),
    ("wft", Standard(720)), ("wgst", Summer(-120)), ("wgt", Standard(-180)), ("xjt", Standard(360)),
    ("yakst", Of("Asia/Yakutsk")), ("yakt", Of("Asia/Yakutsk")), ("yapt", Standard(600)), ("yekst", Summer(360)),
    ("yekt", Of("Asia/Yekaterinburg")), ("z", Standard(0)), ("zulu", Standard(0)),
];
