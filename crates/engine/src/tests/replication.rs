//! Backups, restores to a point, and standbys.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use surety_os::{Access, Disk, SimDisk, clock, sim, task};

use super::power_cuts::{audit, check_recovery, create_rows, work};
use super::{Db, row, scan, small, with_db};
use crate::{
    AtTarget, Backup, Config, ConnectionId, Durability, Engine, Error, IfLocked, LockMode, LockScope, LockTag,
    LogSource, Lsn, Outcome, Receiver, Recovery, Result, Target, TimelineChoice,
};

#[derive(Default)]
struct Source {
    archive: Mutex<BTreeMap<String, Vec<u8>>>,
    primary: Mutex<Option<Engine>>,
    evicted: Mutex<Vec<ConnectionId>>,
}

impl Source {
    fn of_primary(db: &Db) -> Arc<Source> {
        Arc::new(Source { primary: Mutex::new(Some(db.engine.clone())), ..Source::default() })
    }

    fn archive_all(&self, db: &Db) {
        db.engine.switch_segment().unwrap();
        while let Some(name) = db.engine.next_to_archive() {
            self.archive.lock().insert(name.clone(), db.disk.read(&format!("pg_wal/{name}")).unwrap());
            db.engine.mark_archived(&name).unwrap();
        }
    }

    fn follow(primary: &Engine, receiver: &mut Receiver) -> Result<()> {
        if primary.timeline() > receiver.timeline() {
            receiver.adopt_timeline(primary.timeline(), &primary.timeline_history(primary.timeline()).unwrap())?;
        }
        let mut position = receiver.start();
        while !receiver.should_stop() && primary.is_running() {
            let mut bytes = Vec::new();
            primary.log_sender().read(position, 10_000, &mut bytes)?;
            receiver.write(position, &bytes)?;
            position = receiver.flush()?;
            task::sleep(Duration::from_millis(bytes.is_empty().into()));
        }
        Ok(())
    }
}

impl LogSource for Source {
    fn fetch(&self, name: &str) -> Result<Option<Vec<u8>>, String> {
        Ok(self.archive.lock().get(name).cloned())
    }

    fn has_primary(&self) -> bool {
        self.primary.lock().is_some()
    }

    fn stream(&self, receiver: &mut Receiver) -> Result<(), String> {
        let primary = self.primary.lock().clone().unwrap();
        Source::follow(&primary, receiver).map_err(|error| error.to_string())
    }

    fn evict(&self, connection: ConnectionId) {
        self.evicted.lock().push(connection);
    }
}

fn archiving() -> Config {
    Config { is_archiving: true, ..small() }
}

fn recovering(source: &Arc<Source>, is_standby: bool, target: Option<Target>) -> Config {
    let recovery = Recovery {
        is_standby,
        target,
        is_inclusive: true,
        at_target: AtTarget::Promote,
        timeline: TimelineChoice::Latest,
        serves_reads: true,
        max_conflict_delay: Some(Duration::from_secs(5)),
        retry_interval: Duration::from_millis(50),
        source: source.clone(),
    };
    Config { recovery: Some(recovery), ..archiving() }
}

/// Without any log.
fn back_up(db: &Db) -> SimDisk {
    let (copy, mut backup) = (SimDisk::new(7), db.engine.begin_backup().unwrap());
    let write = |path: &str, bytes: &[u8]| {
        let file = copy.open(path, Access::Create).unwrap();
        file.write_at(bytes, 0).and_then(|()| file.sync()).unwrap();
    };
    Backup::FOLDERS.iter().for_each(|folder| copy.create_folder(folder).unwrap());
    while let Some((path, size)) = backup.next_file().unwrap() {
        let mut bytes = Vec::new();
        while backup.read(&mut bytes).unwrap() {}
        assert_eq!(bytes.len() as u64, size);
        write(&path, &bytes);
    }
    let end = backup.finish().unwrap();
    write(end.path, &end.bytes);
    ["", "data"].iter().for_each(|folder| copy.sync_folder(folder).unwrap());
    copy
}

fn wait_until(is_done: impl Fn() -> bool) {
    while !is_done() {
        task::sleep(Duration::from_millis(5));
    }
}

fn catch_up(standby: &Db, primary: &Db) {
    primary.engine.wait_durable(Lsn(u64::MAX)).unwrap();
    wait_until(|| standby.engine.replay_lsn() >= Some(primary.engine.flush_lsn()) || !standby.engine.is_running());
    assert_eq!(standby.engine.failure(), None);
}

fn promote(standby: &Db) {
    standby.engine.promote();
    wait_until(|| !standby.engine.is_in_recovery());
}

#[test]
fn a_backup_taken_under_load_restores_whole() {
    for seed in 0..6 {
        sim::run(seed, move || {
            let (db, progress) = (Db::open(SimDisk::new(seed), archiving()).unwrap(), Arc::default());
            create_rows(&db.engine);
            db.disk.set_latency(Duration::from_micros(500));
            let (engine, shared) = (db.engine.clone(), Arc::clone(&progress));
            let load = task::spawn("", move || assert!(work(&engine, &shared, 40, seed).is_empty())).unwrap();
            task::sleep(Duration::from_millis(100 * seed));
            let (copy, source) = (back_up(&db), Arc::new(Source::default()));
            load.join();
            source.archive_all(&db);
            let earliest = Db::open(copy.fork(1), recovering(&source, false, Some(Target::Immediate))).unwrap();
            audit(&mut earliest.session()).unwrap();
            let whole = Db::open(copy, recovering(&source, false, None)).unwrap();
            assert_eq!(whole.values(), db.values());
            check_recovery(&whole.after_crash_as(small()).engine, &progress).unwrap();
        });
    }
}

/// A backup, and an archive with three commits after it in a segment each. Gives the target that follows each.
fn history(db: &Db) -> (SimDisk, Arc<Source>, [Target; 3]) {
    db.load([row(0, 0, 0)]);
    let (copy, source) = (back_up(db), Arc::new(Source::default()));
    let targets = [1, 2, 3].map(|value| {
        db.load([row(value, value, 0)]);
        let target = match value {
            1 => Target::Lsn(db.engine.insert_lsn()),
            2 => Target::Time(clock::unix_micros()),
            _ => db.engine.create_restore_point("third").map(|_| Target::Name("third".into())).unwrap(),
        };
        source.archive_all(db);
        target
    });
    db.load([row(4, 4, 0)]);
    source.archive_all(db);
    (copy, source, targets)
}

#[test]
fn a_restore_stops_at_its_target_and_a_later_one_follows_its_timeline() {
    with_db(archiving(), |db| {
        let (copy, source, targets) = history(&db);
        for (last, target) in (1..).zip(targets.clone()) {
            assert_eq!(
                Db::open(copy.fork(1), recovering(&source, false, Some(target))).unwrap().values(),
                Vec::from_iter(0..=last)
            );
        }
        let branch = Db::open(copy.fork(1), recovering(&source, false, Some(targets[0].clone()))).unwrap();
        branch.load([row(9, 9, 0)]);
        source.archive_all(&branch);
        let later = Db::open(copy, recovering(&source, false, None)).unwrap();
        assert_eq!((later.values(), later.engine.timeline()), (vec![0, 1, 9], 3));
    });
}

#[test]
fn a_missing_or_damaged_segment_is_never_a_quiet_early_stop() {
    with_db(archiving(), |db| {
        let (copy, source, _) = history(&db);
        let whole = source.archive.lock().clone();
        let fails = |target| Db::open(copy.fork(1), recovering(&source, false, target)).is_err();
        assert!(fails(Some(Target::Name("never made".into()))) && fails(Some(Target::Lsn(Lsn(1)))));
        for name in whole.keys() {
            source.archive.lock().get_mut(name).unwrap()[50] ^= 1;
            assert!(fails(None), "{name} is damaged");
            source.archive.lock().remove(name);
            assert_eq!(fails(None), Some(name) != whole.keys().last(), "{name} is missing");
            source.archive.lock().clone_from(&whole);
        }
        source.archive.lock().clear();
        assert!(fails(None));
    });
}

#[test]
fn a_standby_shows_whole_transactions_through_crashes_of_both_and_has_them_all_when_promoted() {
    for seed in 0..4 {
        sim::run(seed, move || {
            let (mut primary, progress) = (Db::open(SimDisk::new(seed), archiving()).unwrap(), Arc::default());
            create_rows(&primary.engine);
            let source = Source::of_primary(&primary);
            let mut standby = Db::open(back_up(&primary), recovering(&source, true, None)).unwrap();
            for round in 0..3 {
                let (engine, shared) = (primary.engine.clone(), Arc::clone(&progress));
                let load = task::spawn("", move || drop(work(&engine, &shared, 1000, seed + round))).unwrap();
                for step in 0..10 {
                    audit(&mut standby.session()).unwrap();
                    task::sleep(Duration::from_millis(8));
                    if step == 5 {
                        standby = standby.after_power_cut();
                    }
                }
                primary = primary.after_power_cut();
                load.join();
                *source.primary.lock() = Some(primary.engine.clone());
                check_recovery(&primary.engine, &progress).unwrap();
            }
            catch_up(&standby, &primary);
            promote(&standby);
            assert_eq!(standby.values(), primary.values());
            assert!(work(&standby.engine, &progress, 10, seed).is_empty());
            check_recovery(&standby.after_crash_as(small()).engine, &progress).unwrap();
        });
    }
}

#[test]
fn a_standby_that_is_behind_sprints_and_its_readers_see_only_whole_transactions() {
    for seed in 0..6 {
        sim::run(seed, move || {
            let (primary, progress) = (Db::open(SimDisk::new(seed), archiving()).unwrap(), Arc::default());
            create_rows(&primary.engine);
            let source = Source::of_primary(&primary);
            let standby = Db::open(back_up(&primary), recovering(&source, true, None)).unwrap();
            let link = source.primary.lock().take();
            let standby = standby.after_power_cut();
            assert!(work(&primary.engine, &progress, 60, seed).is_empty());
            standby.disk.set_latency(Duration::from_micros(300));
            *source.primary.lock() = link;
            while standby.engine.replay_lsn() < Some(primary.engine.flush_lsn()) {
                audit(&mut standby.session()).unwrap();
                task::sleep(Duration::from_millis(7));
            }
            catch_up(&standby, &primary);
            assert_eq!(standby.values(), primary.values());
            assert!(standby.engine.0.sprints() > 5);
        });
    }
}

#[test]
fn prepared_rows_stay_hidden_and_locked_through_promotion_and_another_standby_follows() {
    with_db(archiving(), |db| {
        let (id, mut session, source) = (db.load([row(1, 0, 0)])[0], db.session(), Source::of_primary(&db));
        let [standby, follower] = [0; 2].map(|_| Db::open(back_up(&db), recovering(&source, true, None)).unwrap());
        session.prepare("decided", 0, 0).and_then(|()| session.rollback_prepared("decided", 0)).unwrap();
        db.update(&mut session, id, &row(1, 1, 0));
        session.prepare("open", 0, 0).unwrap();
        [&standby, &follower].into_iter().for_each(|standby| catch_up(standby, &db));
        assert!(matches!(standby.session().commit_prepared("open", 0), Err(Error::InRecovery)));
        drop(db);
        standby.engine.promote();
        while standby.engine.is_in_recovery() {
            assert_eq!(standby.values(), [0]);
        }
        let locked = standby.table.lock(&mut standby.session(), id, crate::RowLock::Share, IfLocked::Fail);
        assert!(matches!(locked, Err(Error::LockNotAvailable)));
        assert_eq!(
            (standby.values(), standby.engine.prepared_outcome("decided")),
            (vec![0], Some(Outcome::RolledBack))
        );
        standby.session().commit_prepared("open", 0).unwrap();
        *source.primary.lock() = Some(standby.engine.clone());
        catch_up(&follower, &standby);
        assert_eq!((follower.values(), follower.engine.timeline()), (vec![1], 2));
    });
}

#[test]
fn replay_waits_for_a_reader_and_in_the_end_fails_it() {
    with_db(archiving(), |db| {
        let (id, mut session, source) = (db.load([row(1, 0, 0)])[0], db.session(), Source::of_primary(&db));
        let standby = Db::open(back_up(&db), recovering(&source, true, None)).unwrap();
        let mut reader = standby.session();
        let snapshot = reader.snapshot();
        db.update(&mut session, id, &row(1, 1, 0));
        session.commit(Durability::Guaranteed).and_then(|()| db.table.vacuum(&mut session, &[])).unwrap();
        task::sleep(Duration::from_secs(4));
        assert_eq!(scan(&standby.table, &reader, &snapshot).unwrap(), [(1, 0, 0)]);
        assert!(snapshot.check().is_ok() && standby.values() == [1]);
        catch_up(&standby, &db);
        assert!(matches!(snapshot.check(), Err(Error::RecoveryConflict)));

        let lock = |session: &mut crate::Session, mode| {
            session.lock(LockTag::Object(5), mode, LockScope::Transaction, IfLocked::Wait)
        };
        lock(&mut reader, LockMode::AccessShare).and_then(|()| lock(&mut session, LockMode::AccessExclusive)).unwrap();
        session.invalidate(5);
        session.commit(Durability::Guaranteed).unwrap();
        wait_until(|| !source.evicted.lock().is_empty());
        assert_eq!(standby.engine.invalidation_generation(), 0);
        drop(reader);
        catch_up(&standby, &db);
        assert_eq!(standby.engine.invalidations_since(0), (1, Some(vec![5])));
    });
}

#[test]
fn a_standby_cuts_its_commit_log_after_the_primary() {
    with_db(archiving(), |db| {
        let standby = Db::open(back_up(&db), recovering(&Source::of_primary(&db), true, None)).unwrap();
        db.load([row(1, 1, 0)]);
        db.table.insert(&mut db.session(), row(2, 2, 0).row(), super::FILL).unwrap();
        db.table.vacuum(&mut db.session(), &[]).unwrap();
        let cut = super::commit_log::age(&db, 1);
        // The ids that were skipped end with the start that follows.
        let db = db.after_power_cut();
        let standby = standby.after_crash_as(recovering(&Source::of_primary(&db), true, None));
        catch_up(&standby, &db);
        (0..3).for_each(|_| standby.engine.checkpoint().unwrap());
        assert!(cut.0 > 0 && standby.engine.0.transactions.commit_log.cut() == cut);
        assert_eq!(standby.values(), [1]);
    });
}

#[test]
fn a_standby_restarts_after_a_checkpoint_taken_with_half_a_record_at_hand() {
    with_db(archiving(), |db| {
        let (copy, source) = (back_up(&db), Arc::new(Source::default()));
        db.load((0..100).map(|key| row(key, 0, 1900)));
        source.archive_all(&db);
        let withheld = [0; 2].map(|_| source.archive.lock().pop_last().unwrap());
        let standby = Db::open(copy, recovering(&source, true, None)).unwrap();
        standby.engine.checkpoint().unwrap();
        source.archive.lock().extend(withheld);
        assert_eq!(standby.after_power_cut().values().len(), 100);
    });
}

#[test]
fn a_paused_restore_stops_at_the_same_place_after_a_restart_and_at_no_earlier_one() {
    with_db(archiving(), |db| {
        let (copy, source, [by_lsn, _, by_name]) = history(&db);
        let mut pausing = recovering(&source, false, Some(by_name));
        pausing.recovery.as_mut().unwrap().at_target = AtTarget::Pause;
        let paused = Db::open(copy, pausing).unwrap();
        paused.engine.checkpoint().unwrap();
        let paused = paused.after_power_cut();
        assert_eq!((paused.values(), paused.engine.is_replay_paused()), (vec![0, 1, 2, 3], true));

        let standby = Db::open(paused.disk.fork(1), recovering(&source, true, None)).unwrap();
        standby.engine.checkpoint().unwrap();
        for earlier in [by_lsn, Target::Time(1)] {
            assert!(matches!(
                Db::open(standby.disk.fork(1), recovering(&source, false, Some(earlier))),
                Err(Error::Unusable(_))
            ));
        }
    });
}

#[test]
fn a_promotion_that_fails_keeps_the_files_of_unfinished_transactions() {
    with_db(archiving(), |db| {
        let (standby, mut session) =
            (Db::open(back_up(&db), recovering(&Source::of_primary(&db), true, None)).unwrap(), db.session());
        let table = session.create_table().unwrap();
        table.insert(&mut session, row(1, 1, 0).row(), super::FILL).unwrap();
        catch_up(&standby, &db);
        standby.engine.checkpoint().unwrap();
        standby.disk.fail(surety_os::Fault::ShortWrite, "pg_wal/unfinished", 0);
        standby.engine.promote();
        assert!(standby.engine.wait_until_stopped().is_some());
        session.commit(Durability::Guaranteed).unwrap();
        let standby = Db::open(standby.disk.kill(), standby.engine.0.config.clone()).unwrap();
        catch_up(&standby, &db);
        let (copy, mut reader) = (standby.engine.table(table.id()).unwrap(), standby.session());
        let snapshot = reader.snapshot();
        assert_eq!(scan(&copy, &reader, &snapshot).unwrap(), [(1, 1, 0)]);
    });
}

#[test]
fn a_rewrite_revokes_the_standbys_snapshots_that_miss_earlier_commits() {
    with_db(archiving(), |db| {
        let (id, mut session) = (db.load([row(1, 0, 0)])[0], db.session());
        let standby = Db::open(back_up(&db), recovering(&Source::of_primary(&db), true, None)).unwrap();
        let snapshot = standby.session().snapshot();
        db.update(&mut session, id, &row(1, 1, 0));
        let target = session.commit(Durability::Guaranteed).and_then(|()| session.create_table()).unwrap();
        db.table.copy_into(&mut session, &target, super::FILL).unwrap();
        catch_up(&standby, &db);
        assert!(matches!(snapshot.check(), Err(Error::RecoveryConflict)));
    });
}

#[test]
fn readers_on_the_primary_and_on_a_standby_see_guaranteed_commits_in_one_order() {
    with_db(archiving(), |db| {
        let standby = Db::open(back_up(&db), recovering(&Source::of_primary(&db), true, None)).unwrap();
        db.disk.set_latency(Duration::from_micros(500));
        let writers = [0, 1, 2].map(|value| {
            let (table, mut session) = (db.table.clone(), db.session());
            let mut commit = move |key| {
                table
                    .insert(&mut session, row(key, value, 0).row(), super::FILL)
                    .and_then(|_| session.commit(Durability::Guaranteed))
            };
            task::spawn("", move || (0..20).try_for_each(&mut commit).unwrap()).unwrap()
        });
        let count = |db: &Db| {
            db.values().into_iter().fold([0; 3], |mut counts, value| {
                counts[value as usize] += 1;
                counts
            })
        };
        let mut seen = std::collections::BTreeSet::new();
        while count(&standby) != [20; 3] {
            seen.extend([count(&db), count(&standby)]);
            task::sleep(Duration::from_micros(200));
        }
        writers.into_iter().for_each(task::Handle::join);
        assert!(seen.len() > 10 && seen.iter().is_sorted_by(|a, b| a.iter().zip(*b).all(|(a, b)| a <= b)), "{seen:?}");
    });
}

#[test]
fn a_standby_shows_a_prepared_transactions_kept_savepoints_only_to_snapshots_after_its_commit() {
    with_db(archiving(), |db| {
        let (standby, mut session) =
            (Db::open(back_up(&db), recovering(&Source::of_primary(&db), true, None)).unwrap(), db.session());
        for value in 0..200 {
            let savepoint = session.savepoint();
            db.table.insert(&mut session, row(value, value, 0).row(), super::FILL).unwrap();
            if value % 2 == 1 {
                session.rollback_to(savepoint);
            }
        }
        session.prepare("g", 0, 0).unwrap();
        catch_up(&standby, &db);
        standby.engine.checkpoint().unwrap();
        let standby = standby.after_power_cut();
        let mut reader = standby.session();
        let before = reader.snapshot();
        session.commit_prepared("g", 0).unwrap();
        catch_up(&standby, &db);
        assert_eq!(scan(&standby.table, &reader, &before).unwrap(), []);
        assert_eq!(standby.values(), Vec::from_iter((0..200).step_by(2)));
    });
}

#[test]
fn a_slot_keeps_its_log_across_a_restart_until_it_falls_too_far_behind() {
    with_db(Config { max_slot_bytes: Some(1 << 20), ..small() }, |db| {
        let start = db.engine.create_slot("s", false, true).unwrap().restart_lsn().unwrap();
        let db = db.after_power_cut();
        let is_kept_after = |rows| {
            db.load((0..rows).map(|key| row(key, 0, 1000)));
            db.engine.checkpoint().unwrap();
            !matches!(db.engine.log_sender().read(start, 10, &mut Vec::new()), Err(Error::LogRemoved(_)))
        };
        assert!(is_kept_after(600) && !is_kept_after(600));
        assert!(matches!(db.after_power_cut().engine.acquire_slot("s"), Err(Error::SlotLost(_))));
    });
}
