//! `petasos status` and `petasos usage`, on one page.

use std::collections::HashMap;

use axum::extract::State;
use chrono::{Days, NaiveDate};
use serde::{Deserialize, Serialize};

use super::{Answer, bounded};
use crate::gateway::control;
use crate::gateway::status::Status;
use crate::serve::http::{self, App, Query};
use crate::store::{By, Store, StoreError, Tally, Within};

#[derive(Deserialize)]
pub(super) struct Period {
    days: Option<u32>,
}

#[derive(Default, Serialize)]
struct Overview {
    #[serde(flatten)]
    status: Status,
    pairing_requests: usize,
    days: Vec<Day>,
}

#[derive(Serialize)]
struct Day {
    day: String,
    #[serde(flatten)]
    tally: Tally,
}

/// Whatever cannot be found out is itself a fault, and the rest is still shown.
pub(super) async fn show(State(app): State<App>, Query(period): Query<Period>) -> Answer {
    let days = bounded("days", period.days, 30, 366)?;
    http::blocking(move || {
        let mut overview = Overview::default();
        (overview.status.home, overview.status.running) = (app.home.path().display().to_string(), true);
        // Over the socket, as a shell asks, since that report also has the ports' and the reloads' faults.
        match control::status(&app.home) {
            Ok(report) => overview.status.add_report(report),
            Err(error) => overview.status.faults.push(error.to_string()),
        }
        if let Err(error) = overview.add_store(&app.store, app.gateway.workshop().today(), days) {
            overview.status.faults.push(error.to_string());
        }
        Ok(app.masked(&overview))
    })
    .await
}

impl Overview {
    fn add_store(&mut self, store: &Store, today: NaiveDate, days: u32) -> Result<(), StoreError> {
        self.status.add_store(store, today)?;
        self.pairing_requests = store.pairings()?.iter().filter(|pairing| pairing.code.is_some()).count();
        let since = today - Days::new(u64::from(days - 1));
        let mut spent: HashMap<_, _> =
            store.tallies(Within::AllScopes, since, By::Day, u32::MAX)?.into_iter().collect();
        let nothing = Tally { cost_usd: Some(0.0), ..Tally::default() };
        let names = since.iter_days().take(days as usize).map(|day| day.to_string());
        self.days = names.map(|day| Day { tally: spent.remove(&day).unwrap_or(nothing), day }).collect();
        Ok(())
    }
}
