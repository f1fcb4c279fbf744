//! Trying a provider, a key and a model, for set-up and diagnosis.

use std::time::Duration;

use tokio::time::timeout;

use super::failure::Failure;
use super::providers::HOSTED;
use super::{Model, ModelError, Request, wire};
use crate::domain::Message;

const LONGEST_LISTING: Duration = Duration::from_secs(20);
/// A local server may have to load the model first.
const LONGEST_ANSWER: Duration = Duration::from_secs(120);

/// A provider that needs only a key.
pub(crate) struct Hosted {
    pub(crate) names: &'static [&'static str],
    pub(crate) key_variables: &'static [&'static str],
}

pub(crate) fn hosted() -> impl Iterator<Item = Hosted> {
    HOSTED.iter().map(|row| Hosted { names: row.names, key_variables: row.key_variables })
}

impl Model {
    /// One real call, of a few tokens.
    pub(crate) async fn try_out(&self) -> Result<(), ModelError> {
        let messages = [Message::user("Reply with the one word OK.")];
        let request = Request::without_tools("This is a connection test.", &messages);
        let (host, seconds) = (self.server.host(), LONGEST_ANSWER.as_secs());
        match timeout(LONGEST_ANSWER, self.complete(&request, &mut |_| ())).await {
            Ok(answer) => answer.map(drop),
            Err(_) => {
                Err(ModelError::Unavailable(format!("{host} did not answer within {seconds} s. Try again.")))
            }
        }
    }

    /// The names of the models at this one's address, sorted. Costs nothing, and checks the key where
    /// the server does.
    pub(crate) async fn neighbours(&self) -> Result<Vec<String>, ModelError> {
        let get = async |path: &str| {
            let answer = timeout(LONGEST_LISTING, wire::get(self, &self.key, path)).await;
            answer
                .unwrap_or(Err(Failure::Silent(LONGEST_LISTING)))
                .map_err(|failure| failure.explain(&self.server, &self.key))
        };
        if let Some(path) = self.provider.key_path
            && let Err(refusal @ ModelError::Unauthorized(_)) = get(path).await
        {
            return Err(refusal);
        }
        Ok(self.keep_listing(&get("/models").await?))
    }
}
