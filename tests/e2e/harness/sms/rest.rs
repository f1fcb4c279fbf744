//! The REST API's routes and limits.

use axum::extract::{Path, Query, Request, State};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use axum::{Json, Router};
use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::{DateTime, Utc};
use serde_json::{Value, json};

use super::{ACCOUNT, AREA, Form, Message, OWN_NUMBER, Sms, TOKEN, form, sid};
use crate::harness::chat::Place;
use crate::harness::desk::Wording;

const WORDING: Wording = Wording {
    rate_limit: |_| error(429, 20429, "Too Many Requests"),
    error: |status, text| error(status, 20000 + u64::from(status), text),
};

fn error(status: u16, code: u64, message: &str) -> Response {
    let body = json!({"code": code, "message": message, "status": status});
    (StatusCode::from_u16(status).unwrap(), Json(body)).into_response()
}

fn root() -> String {
    format!("/2010-04-01/Accounts/{ACCOUNT}")
}

pub(super) fn router(fake: Sms) -> Router {
    let authorize = async |request: Request, next: Next| {
        let expected = format!("Basic {}", BASE64_STANDARD.encode(format!("{ACCOUNT}:{TOKEN}")));
        match request.headers().get("authorization") {
            Some(given) if *given == expected => next.run(request).await,
            _ => error(401, 20003, "Authenticate"),
        }
    };
    Router::new()
        .route(&(root() + ".json"), get(account))
        .route(&(root() + "/Messages.json"), get(list).post(create))
        .route(&(root() + "/Messages/{message}/Media.json"), get(media_list))
        .route(&(root() + "/Messages/{message}/Media/{media}"), get(media))
        .layer(middleware::from_fn(authorize))
        .route("/cdn/{index}", get(content))
        .with_state(fake)
}

async fn account(State(fake): State<Sms>) -> Response {
    let account = json!({"sid": ACCOUNT, "friendly_name": "pbot", "status": "active", "type": "Full"});
    fake.desk.attend(WORDING, ("account", Value::Null, None), || Ok(Json(account).into_response())).await
}

/// What the bot sent stays queued, and so has no date of sending.
fn resource((index, message): (usize, &Message)) -> Value {
    let (date, inbound) = (message.created.to_rfc2822(), message.from != OWN_NUMBER);
    json!({
        "sid": sid("SM", index), "account_sid": ACCOUNT, "from": message.from, "to": message.to,
        "body": message.body, "date_created": date, "date_updated": date, "date_sent": inbound.then_some(&date),
        "direction": if inbound { "inbound" } else { "outbound-api" },
        "status": if inbound { "received" } else { "queued" },
        "num_media": message.media.iter().len().to_string(), "error_code": null,
    })
}

fn only(fields: &Form, known: &[&str]) -> Result<(), String> {
    fields
        .keys()
        .find(|name| !known.contains(&name.as_str()))
        .map_or(Ok(()), |name| Err(format!("unknown: {name}")))
}

async fn create(State(fake): State<Sms>, axum::Form(fields): axum::Form<Form>) -> Response {
    let field = |name: &str| fields.get(name).cloned().unwrap_or_default();
    let (from, to, body) = (field("From"), field("To"), field("Body"));
    let chat = to.strip_prefix(AREA).and_then(|id| id.parse().ok());
    let act = || {
        only(&fields, &["From", "To", "Body", "StatusCallback"])?;
        if from != OWN_NUMBER || !(1..=1600).contains(&body.encode_utf16().count()) {
            return Err("not the account's number, or no body of 1 to 1,600 characters".to_owned());
        }
        let Some(chat) = chat else {
            return Ok(error(400, 21211, &format!("Invalid 'To' Phone Number: {to}")));
        };
        if fake.state.read(|state| state.opted_out.get(&to) == Some(&true)) {
            return Ok(error(400, 21610, &format!("Attempt to send to unsubscribed recipient {to}")));
        }
        let (index, created, failure) = fake.state.change(|state| {
            let (from, to, body) = (from.clone(), to.clone(), body.clone());
            let (index, message) =
                (state.messages.len(), Message { from, to, body, created: Utc::now(), media: None });
            let created = resource((index, &message));
            state.messages.push(message);
            (index, created, state.fails_late)
        });
        let status = if failure.is_some() { "undelivered" } else { "delivered" };
        let mut report =
            form(&[("From", &from), ("To", &to), ("MessageStatus", status), ("SmsStatus", status)]);
        report.insert("MessageSid".to_owned(), sid("SM", index));
        match failure {
            Some(code) => drop(report.insert("ErrorCode".to_owned(), code.to_string())),
            None => fake.desk.post(index as i64, Place { chat, thread: None }, &body, &body, None),
        }
        if fields.contains_key("StatusCallback") {
            fake.call_webhook(report);
        }
        Ok((StatusCode::CREATED, Json(created)).into_response())
    };
    fake.desk.attend(WORDING, ("create", json!(fields), chat), act).await
}

async fn list(State(fake): State<Sms>, Query(query): Query<Form>) -> Response {
    let act = || {
        only(&query, &["From", "To", "DateSent>", "PageSize", "Page", "PageToken"])?;
        let after = query.get("DateSent>").map(|date| DateTime::parse_from_rfc3339(date));
        let after = after.transpose().map_err(|error| error.to_string())?;
        let size = query.get("PageSize").map_or(50, |size| size.parse().unwrap());
        let below = query.get("PageToken").map_or(usize::MAX, |token| token[4..].parse().unwrap());
        let fits = |(index, message): &(usize, &Message)| {
            *index < below
                && query.get("From").is_none_or(|from| *from == message.from)
                && query.get("To").is_none_or(|to| *to == message.to)
                && after.is_none_or(|after| message.from != OWN_NUMBER && message.created >= after)
        };
        let mut found: Vec<Value> = fake
            .state
            .read(|state| state.messages.iter().enumerate().rev().filter(fits).map(resource).collect());
        let next = (found.len() > size).then(|| {
            let mut next = query.clone();
            next.insert("PageToken".to_owned(), format!("PA{}", found[size - 1]["sid"].as_str().unwrap()));
            let next = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(next).finish();
            format!("{}/Messages.json?{next}", root())
        });
        found.truncate(size);
        if fake.state.read(|state| state.still_receiving) {
            for message in found.iter_mut().filter(|message| message["status"] == "received") {
                (message["status"], message["num_media"]) = (json!("receiving"), json!("0"));
            }
        }
        if after.is_some() && next.is_none() && fake.port.is_open() {
            fake.desk.connected();
        }
        Ok(Json(json!({"messages": found, "page_size": size, "next_page_uri": next})).into_response())
    };
    fake.desk.attend(WORDING, ("list", json!(query), None), act).await
}

async fn media_list(State(fake): State<Sms>, Path(message): Path<String>) -> Response {
    let act = || {
        let index: usize = message[2..].parse().unwrap();
        let describe = |(mime, _): &(String, _)| json!({"sid": sid("ME", index), "parent_sid": message, "content_type": mime});
        let files =
            fake.state.read(|state| Value::from_iter(state.messages[index].media.iter().map(describe)));
        Ok(Json(json!({"media_list": files, "next_page_uri": null})).into_response())
    };
    fake.desk.attend(WORDING, ("media_list", json!(message), None), act).await
}

async fn media(State(fake): State<Sms>, Path((message, media)): Path<(String, String)>) -> Response {
    let act = || {
        let index: usize =
            message[2..].parse().ok().filter(|index| media == sid("ME", *index)).ok_or("no such file")?;
        let origin = fake.state.read(|state| state.media_origin.clone());
        Ok(Redirect::temporary(&format!("{}/cdn/{index}", origin.as_deref().unwrap_or(fake.origin())))
            .into_response())
    };
    fake.desk.attend(WORDING, ("media", json!(media), None), act).await
}

async fn content(State(fake): State<Sms>, Path(index): Path<usize>, headers: HeaderMap) -> Vec<u8> {
    if headers.contains_key("authorization") {
        fake.desk.refuse("the token went to the file server".to_owned());
    }
    fake.state.read(|state| state.messages[index].media.clone().unwrap().1)
}
