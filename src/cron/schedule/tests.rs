use chrono::{Timelike, Weekday};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;

/// A Friday, two days before Berlin's clocks go forward.
const NOW: &str = "2026-03-27T12:00:00+01:00";

fn berlin() -> Zone {
    Zone::named("Europe/Berlin")
}

fn at(time: &str) -> Timestamp {
    time.parse().unwrap()
}

#[track_caller]
fn runs(text: &str, from: &str, expected: &[&str]) {
    let schedule = Schedule::parse(text, at(from), berlin()).unwrap();
    let times = schedule.times_after(at(from), berlin()).take(expected.len());
    let times = times.map(|time| time.with_timezone(&berlin()).format("%m-%d %H:%M%:::z").to_string());
    assert_eq!(times.collect::<Vec<_>>(), expected, "{text}");
}

#[test]
fn weekdays_are_numbered_as_in_crontab() {
    for text in ["0 9 * * 1-5", "0 9 * * mon-FRI", " 0\t9 ? * Monday-Friday\r\n", "every weekday at 9"] {
        runs(text, "2026-03-26T12:00:00Z", &["03-27 09:00+01", "03-30 09:00+02"]);
    }
    for text in ["0 0 * * 0", "0 0 * * 7", "0 0 * * SUN-SUN", "@Weekly", "every sunday 12am"] {
        runs(text, NOW, &["03-29 00:00+01", "04-05 00:00+02"]);
    }
    runs("0 9 * * SAT-SUN", NOW, &["03-28 09:00+01", "03-29 09:00+02", "04-04 09:00+02"]);
    runs("0 9 1 * FRI", NOW, &["04-01 09:00+02", "04-03 09:00+02"]);
    runs("0 9 L july,APR *", NOW, &["04-30 09:00+02", "07-31 09:00+02"]);
    runs("0 9 * * FRI#2,1L", NOW, &["03-30 09:00+02", "04-10 09:00+02"]);
}

#[test]
fn a_time_of_day_runs_once_on_the_days_of_both_clock_changes() {
    runs("30 2 * * *", NOW, &["03-28 02:30+01", "03-29 03:00+02", "03-30 02:30+02"]);
    runs("30 2 * * *", "2026-10-24T12:00:00Z", &["10-25 02:30+02", "10-26 02:30+01"]);
    runs("30 2 * * *", "2026-10-25T02:10:00+01:00", &["10-26 02:30+01"]);
    runs("0,30 2,3 * * *", "2026-03-28T12:00:00Z", &["03-29 03:00+02", "03-29 03:30+02", "03-30 02:00+02"]);
}

#[test]
fn hourly_jobs_and_spans_follow_elapsed_time() {
    runs("30 * * * *", "2026-03-29T01:00:00+01:00", &["03-29 01:30+01", "03-29 03:30+02"]);
    runs("@hourly", "2026-10-25T01:30:00+02:00", &["10-25 02:00+02", "10-25 02:00+01", "10-25 03:00+01"]);
    runs("in 2h", "2026-03-29T01:00:00+01:00", &["03-29 04:00+02"]);
    runs("every 2h", "2026-10-25T01:00:00+02:00", &["10-25 02:00+01", "10-25 04:00+01"]);
}

#[test]
fn single_times_are_read_as_people_write_them() {
    for (texts, expected) in [
        (
            &["90m", "in 1h30m", "1 hour 30 minutes", "13:30", "at 1:30 PM", "today 13:30"][..],
            "03-27 13:30+01",
        ),
        (&["tomorrow 9am", "9:00", "9am tomorrow", "Tomorrow at 9", "on saturday 9 am"], "03-28 09:00+01"),
        (&["friday noon", "2026-04-03T12:00", "2026-04-03 12:00:00", "2026-04-03T10:00Z"], "04-03 12:00+02"),
        (&["2026-04-03", "2026-04-03T03:30:00.0+05:30", "2026-04-02t22:00:00z"], "04-03 00:00+02"),
        (&["2026-03-29T02:30", "sunday 2:30"], "03-29 03:00+02"),
        (&["in an hour"], "03-27 13:00+01"),
    ] {
        for text in texts {
            runs(text, NOW, &[expected]);
            let schedule = Schedule::parse(text, at(NOW), berlin()).unwrap();
            assert!(schedule.is_once() && schedule.times_after(at(NOW), berlin()).count() == 1);
        }
    }
}

#[test]
fn a_refusal_gives_its_reason() {
    for (texts, reason) in [
        (
            &["", "soon", "30", "@reboot", "every", "tomorrow", "25:00", "13pm", "-5m", "1.5h"][..],
            "not a schedule",
        ),
        (&["0 9 * *", "0 0 9 * * *"], "five fields"),
        (&["60 9 * * *", "*/0 * * * *", "L * * * *", "MON 9 * * *", "1,,2 * * * *"], "valid minute"),
        (&["0 24 * * *", "0 22-2 * * *", "0 9, * * *"], "valid hour"),
        (&["0 9 0 * *", "0 9 1,,2 * *"], "valid day"),
        (&["0 9 * FRI *", "0 9 * 13 *"], "valid month"),
        (&["0 9 * * 8", "0 9 * * JAN", "0 9 * * L", "0 9 1 * +5"], "valid weekday"),
        (&["0 9 30 2 *", "* 2 * 3 0L"], "never fires"),
        (&["2026-02-30T09:00"], "valid date"),
        (&["2020-01-01T00:00", "today 9am", "0m"], "in the past"),
        (&["every 0m", "every 30s", "every 90s"], "whole number of minutes"),
        (&["99999999d", "every 99999999d", "9999-12-31T23:30Z"], "too far"),
        (&["10000-01-01", "99999999999-01-01", "9999-12-31T23:30-05:00"], "too far"),
        (&["1,".repeat(300).as_str()], "at most"),
    ] {
        for text in texts {
            let refusal = Schedule::parse(text, at(NOW), berlin()).unwrap_err().to_string();
            assert!(refusal.contains(reason), "{text}: {refusal}");
        }
    }
}

#[test]
fn the_stored_form_is_that_of_hermes() {
    let once = "2026-03-27T12:30:00+01:00";
    for (text, stored) in [
        ("30m", json!({"kind": "once", "run_at": once, "display": format!("once at {once}")})),
        (
            "2026-03-27T12:30:00.5",
            json!({"kind": "once", "run_at": once, "display": format!("once at {once}")}),
        ),
        ("every 120 min", json!({"kind": "interval", "minutes": 120, "display": "every 2h"})),
        ("0 9 * * *", json!({"kind": "cron", "expr": "0 9 * * *", "display": "0 9 * * *"})),
    ] {
        let schedule = Schedule::parse(text, at(NOW), berlin()).unwrap();
        assert_eq!(serde_json::to_value(&schedule).unwrap(), stored);
        assert_eq!(serde_json::from_value::<Schedule>(stored).unwrap(), schedule);
    }
}

/// An hour or half an hour, at 02:00 or at midnight, in both hemispheres.
fn near_a_clock_change() -> impl Strategy<Value = (Zone, Timestamp)> {
    let changes = vec![
        (berlin(), "2026-03-29T01:00:00Z"),
        (berlin(), "2026-10-25T01:00:00Z"),
        (Zone::named("America/Santiago"), "2026-04-05T03:00:00Z"),
        (Zone::named("America/Santiago"), "2026-09-06T04:00:00Z"),
        (Zone::named("Australia/Lord_Howe"), "2026-04-04T15:00:00Z"),
        (Zone::named("Australia/Lord_Howe"), "2026-10-03T15:30:00Z"),
    ];
    (prop::sample::select(changes), -7200..7200_i64)
        .prop_map(|((zone, change), seconds)| (zone, at(change) + TimeDelta::seconds(seconds)))
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn a_daily_job_has_one_run_on_each_day(
        (zone, time) in near_a_clock_change(),
        hour in prop::sample::select(vec![0, 1, 2, 3, 23]),
        minute in 0..60,
    ) {
        let from = time - TimeDelta::days(2);
        let schedule = Schedule::parse(&format!("{minute} {hour} * * *"), from, zone).unwrap();
        let runs: Vec<Timestamp> = schedule.times_after(from, zone).take(5).collect();
        let days: Vec<Weekday> = runs.iter().map(|run| run.with_timezone(&zone).weekday()).collect();
        prop_assert!(days.windows(2).all(|pair| pair[0].succ() == pair[1]), "{runs:?}");
        // Whenever one asks, as after a restart, the answer is the same run.
        prop_assert_eq!(schedule.next_after(time, zone), runs.into_iter().find(|run| *run > time));
    }

    #[test]
    fn a_paced_job_runs_whenever_the_clock_shows_its_time(
        (zone, time) in near_a_clock_change(),
        minutes in 1..60_u32,
        hours in 1..4_u32,
    ) {
        let schedule = Schedule::parse(&format!("*/{minutes} */{hours} * * *"), time, zone).unwrap();
        let mut ticks = (1..600).map(|count| time.with_second(0).unwrap() + TimeDelta::minutes(count));
        let shown = ticks.find(|tick| {
            let wall = tick.with_timezone(&zone);
            wall.minute() % minutes == 0 && wall.hour() % hours == 0
        });
        prop_assert_eq!(schedule.next_after(time, zone), shown);
    }
}
