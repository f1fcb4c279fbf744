//! The scheduler on a simulated clock.

use std::collections::{BTreeMap, HashMap};

use chrono::{Datelike, NaiveDate, TimeZone, Weekday};
use rand::{Rng, SeedableRng};
use tempfile::TempDir;

use super::*;
use crate::config::Home;
use crate::domain::{SessionKey, Timestamp};
use crate::store::{ClaimTerms, Claimed, JobState, RunStatus};

struct NoChats;

impl Host for NoChats {
    fn resolve(&self, _: &str, _: &Envelope) -> Result<Result<Vec<Target>, String>, StoreError> {
        Ok(Err("there are no chats".to_owned()))
    }

    fn wake(&self) {}
}

fn start(home: &TempDir, yaml: &str) -> Arc<Jobs> {
    let config = Arc::new(Config::for_test(yaml, ""));
    let bench = Bench::from_config(&config, Store::new(&Home::at(home.path())), None);
    Jobs::from_config(&config, &bench, NoChats)
}

fn at(time: &str) -> Timestamp {
    time.parse().unwrap()
}

fn remind(jobs: &Jobs, schedule: &str, zone: Option<Zone>, now: Timestamp) -> Job {
    let (schedule, timezone) = (Some(schedule.to_owned()), zone.map(|zone| zone.to_string()));
    let change = Change { schedule, timezone, reminder: Some("Stretch".to_owned()), ..Change::default() };
    jobs.create(Asker::Shell, &change, now).unwrap()
}

/// Does what the gateway would, and returns the run.
fn carry_out(jobs: &Jobs, lane: &SessionKey) -> crate::store::JobRun {
    let claimed = jobs.store.claim(lane, &ClaimTerms { reset_before: None, alone: true }).unwrap();
    let Claimed::Turn(turn) = claimed else { panic!("{lane} has no errand") };
    let run = jobs.store.run_in(lane).unwrap().unwrap();
    let status = if run.status == RunStatus::Running { RunStatus::Ok } else { run.status };
    let end = crate::store::RunEnd {
        status,
        error: None,
        output: None,
        had_something_to_say: false,
        pauses: false,
        notices: Vec::new(),
    };
    jobs.store.dismiss_errand(&turn, &[], Some(&end)).unwrap();
    run
}

fn history(jobs: &Jobs, job: &Job) -> Vec<(RunStatus, u32)> {
    jobs.store.job_runs(Some(&job.id), 100).unwrap().iter().rev().map(|run| (run.status, run.slots)).collect()
}

/// Worked out from the calendar, without `Schedule`.
fn on_days(zone: Zone, hour: u32, minute: u32, wanted: impl Fn(NaiveDate) -> bool) -> Vec<Timestamp> {
    let days =
        NaiveDate::from_ymd_opt(2026, 12, 30).unwrap().iter_days().take(370).filter(|day| wanted(*day));
    let first_shown = |day: NaiveDate| {
        let wall = day.and_hms_opt(hour, minute, 0).unwrap();
        (0..)
            .find_map(|late| zone.from_local_datetime(&(wall + TimeDelta::minutes(late))).earliest())
            .unwrap()
            .to_utc()
    };
    days.map(first_shown).collect()
}

#[test]
fn in_a_year_with_outages_each_slot_fires_once_or_is_recorded_as_missed() {
    // In memory where there is such a folder, since the year has thousands of synced commits.
    let home = TempDir::new_in("/dev/shm").or_else(|_| TempDir::new()).unwrap();
    let (begin, end) = (at("2027-01-01T00:00:10Z"), at("2028-01-01T00:00:00Z"));
    let mut jobs = start(&home, "");
    let mut expected = Vec::new();
    for zone in [
        Zone::named("Europe/Berlin"),
        Zone::named("America/New_York"),
        Zone::named("Australia/Lord_Howe"),
        Zone::named("Asia/Kathmandu"),
        Zone::named("America/Santiago"),
    ] {
        // In the gap of the zone's clock change, where it has one.
        let (hour, minute) = if zone == Zone::named("America/Santiago") { (0, 15) } else { (2, 15) };
        for (schedule, mut slots) in [
            (format!("{minute} {hour} * * *"), on_days(zone, hour, minute, |_| true)),
            (
                "30 1 * * MON,7".to_owned(),
                on_days(zone, 1, 30, |day| [Weekday::Mon, Weekday::Sun].contains(&day.weekday())),
            ),
            ("@monthly".to_owned(), on_days(zone, 0, 0, |day| day.day() == 1)),
            ("every 100h".to_owned(), (1..100).map(|count| begin + TimeDelta::hours(100 * count)).collect()),
            ("2027-07-14T12:00".to_owned(), on_days(zone, 12, 0, |day| (day.month(), day.day()) == (7, 14))),
        ] {
            slots.retain(|slot| (begin..=end).contains(slot));
            expected.push((remind(&jobs, &schedule, Some(zone), begin).id, slots));
        }
    }

    let (mut random, mut now) = (rand::rngs::StdRng::seed_from_u64(5), begin);
    let mut recorded: HashMap<_, BTreeMap<_, _>> = HashMap::new();
    let (mut fired, mut caught_up, mut missed, mut newest) = (0, 0, 0, 0);
    while now < end {
        now = jobs.store.next_job_time().unwrap().unwrap();
        let outage = random.random_ratio(1, 40);
        if outage {
            now += TimeDelta::minutes([3, 100, 400, 4000][random.random_range(0..4)]);
            jobs = start(&home, "");
        }
        now = now.min(end);
        jobs.tick(now).unwrap();
        if random.random_ratio(1, 40) {
            // A crash between the claim and the run.
            jobs = start(&home, "");
            assert_eq!(jobs.tick(now).unwrap(), []);
        }
        for lane in jobs.store.unfinished_lanes().unwrap() {
            let run = carry_out(&jobs, &lane);
            if run.status == RunStatus::Running {
                assert!((TimeDelta::zero()..=TimeDelta::hours(2)).contains(&(now - run.slot)));
                (fired, caught_up) = (fired + 1, caught_up + u32::from(now > run.slot));
            }
        }
        let seen = newest;
        for run in jobs
            .store
            .job_runs(None, if outage { 50 } else { 6 })
            .unwrap()
            .into_iter()
            .filter(|run| run.id > seen)
        {
            assert!(matches!(run.status, RunStatus::Ok | RunStatus::Missed), "{run:?}");
            missed += if run.status == RunStatus::Missed { run.slots } else { 0 };
            newest = newest.max(run.id);
            assert_eq!(recorded.entry(run.job).or_default().insert(run.slot, run.slots), None);
        }
    }

    for (job, slots) in &expected {
        let mut index = 0;
        for (slot, count) in &recorded[job] {
            assert_eq!(slots.get(index), Some(slot), "slot {index} of {job}");
            index += *count as usize;
        }
        assert_eq!(index, slots.len(), "the slots of {job}");
    }
    assert_eq!((fired + missed) as usize, expected.iter().map(|(_, slots)| slots.len()).sum::<usize>());
    assert!(
        caught_up > 10 && missed > 10 && fired > 4 * missed,
        "{fired} fired, {caught_up} late, {missed} missed"
    );
}

#[test]
fn a_job_never_overlaps_itself_and_stops_at_its_count() {
    let (home, now) = (TempDir::new().unwrap(), at("2027-01-01T00:00:00Z"));
    let (jobs, minute) = (start(&home, ""), TimeDelta::minutes(1));
    let job = remind(&jobs, "every 1m", None, now);
    jobs.edit(Asker::Shell, "stretch", &Change { repeat: Some(2), ..Change::default() }, now).unwrap();

    let first = jobs.tick(now + minute).unwrap();
    assert!(matches!(jobs.run_now(Asker::Shell, "stretch", now), Err(JobError::Running)));
    assert_eq!(jobs.tick(now + minute * 2).unwrap(), []);
    carry_out(&jobs, &first[0]);
    carry_out(&jobs, &jobs.tick(now + minute * 30_000).unwrap()[0]);

    let runs = history(&jobs, &job);
    assert_eq!(runs[..2], [(RunStatus::Ok, 1), (RunStatus::Skipped, 1)]);
    assert_eq!(runs.iter().filter(|run| run.0 == RunStatus::Missed).map(|run| run.1).sum::<u32>(), 29_997);
    assert_eq!(jobs.find(Asker::Shell, "stretch").unwrap().state, JobState::Completed);
    assert_eq!(jobs.tick(now + TimeDelta::days(60)).unwrap(), []);
    assert!(jobs.list(Asker::Shell).unwrap().is_empty());
}

#[test]
fn a_single_slot_waits_for_the_run_before_it() {
    let (home, now) = (TempDir::new().unwrap(), at("2027-01-01T00:00:00Z"));
    let (jobs, minute) = (start(&home, ""), TimeDelta::minutes(1));
    let job = remind(&jobs, "1m", None, now);
    let first = jobs.tick(now + minute).unwrap();
    let again = Change { schedule: Some("1m".to_owned()), ..Change::default() };
    jobs.edit(Asker::Shell, "stretch", &again, now + minute).unwrap();

    assert_eq!(jobs.tick(now + minute * 2).unwrap(), []);
    carry_out(&jobs, &first[0]);
    carry_out(&jobs, &jobs.tick(now + minute * 3).unwrap()[0]);
    assert_eq!(history(&jobs, &job), [(RunStatus::Ok, 1); 2]);
    assert_eq!(jobs.store.next_job_time().unwrap(), None);
}

#[test]
fn a_last_run_counts_towards_a_members_limit() {
    let (home, now) = (TempDir::new().unwrap(), at("2027-01-01T00:00:00Z"));
    let (jobs, later) = (start(&home, "cron: {member_max_jobs: 1}"), now + TimeDelta::minutes(1));
    let mut member = Envelope::terminal();
    member.speaker.role = crate::domain::Role::Member;
    let task =
        Change { schedule: Some("1m".to_owned()), prompt: Some("Read".to_owned()), ..Change::default() };
    let create = |time| jobs.create(Asker::Chat(&member), &task, time);
    let first = create(now).unwrap();
    let lanes = jobs.tick(later).unwrap();

    assert!(create(later).unwrap_err().to_string().contains("limit is 1"));
    carry_out(&jobs, &lanes[0]);
    create(later).unwrap();
    let rerun = jobs.run_now(Asker::Chat(&member), first.id.as_str(), later);
    assert!(rerun.unwrap_err().to_string().contains("limit is 1"));
}

#[test]
fn a_new_timezone_moves_only_the_jobs_that_follow_it() {
    let (home, now) = (TempDir::new().unwrap(), at("2027-01-01T00:00:00Z"));
    let jobs = start(&home, "timezone: UTC");
    for (schedule, zone) in [("0 9 * * *", None), ("0 9 * * *", Some(Zone::UTC)), ("every 9h", None)] {
        remind(&jobs, schedule, zone, now);
    }
    let jobs = start(&home, "timezone: Europe/Berlin");
    jobs.realign(now + TimeDelta::hours(1)).unwrap();
    let hours: Vec<i64> = jobs
        .list(Asker::Shell)
        .unwrap()
        .iter()
        .map(|job| (job.next_run_at.unwrap() - now).num_hours())
        .collect();
    assert_eq!(hours, [8, 9, 9]);
}

#[test]
fn jobs_come_back_from_a_clock_that_was_far_ahead_and_wait_for_one_that_was_a_little() {
    let (home, now) = (TempDir::new().unwrap(), at("2027-01-01T00:00:00Z"));
    let (jobs, hour) = (start(&home, "timezone: UTC"), TimeDelta::hours(1));
    let coming = || {
        jobs.realign(now).unwrap();
        let all = jobs.list(Asker::Shell).unwrap();
        all.iter().map(|job| (job.next_run_at.unwrap() - now).num_hours()).collect::<Vec<_>>()
    };
    for schedule in ["0 * * * *", "every 2h", "0 9 * * *", "400d"] {
        remind(&jobs, schedule, None, now);
    }

    jobs.tick(now + hour * 2).unwrap();
    assert_eq!(coming(), [3, 4, 9, 9600]);

    let ahead = now + TimeDelta::days(365);
    jobs.tick(ahead).unwrap();
    remind(&jobs, "every 5h", None, ahead);
    assert_eq!(coming(), [1, 2, 9, 9600, 5]);
}
