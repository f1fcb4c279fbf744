//! One SMTP connection for each mail. Only the last step can leave its fate unknown.

use std::time::Duration;

use lettre::Address;
use lettre::transport::smtp::Error;
use lettre::transport::smtp::authentication::{Credentials, DEFAULT_MECHANISMS};
use lettre::transport::smtp::client::{AsyncSmtpConnection, TlsParameters};
use lettre::transport::smtp::commands::{Data, Mail, Rcpt};
use lettre::transport::smtp::extension::{ClientId, MailParameter};
use petasos_adapter::SendError;
use petasos_adapter::http::{FILE_TIMEOUT, TIMEOUT};
use secrecy::ExposeSecret;
use tokio::time::timeout;

use crate::Email;
use crate::server::Security;

/// SMTP says "later" without a time. The outbox waits longer with each attempt.
const SHORTEST_DEFERRAL: Duration = Duration::from_secs(2);

pub(crate) async fn check(email: &Email) -> Result<(), SendError> {
    leave(log_in(email).await?).await;
    Ok(())
}

pub(crate) async fn submit(email: &Email, to: Address, mail: &[u8]) -> Result<(), SendError> {
    let mut connection = log_in(email).await.map_err(SendError::before_sending)?;
    let is_ascii = [&email.address, &to].iter().all(|address| address.to_string().is_ascii());
    let options = if is_ascii { Vec::new() } else { vec![MailParameter::SmtpUtfEight] };
    let announce = async {
        connection.command(Mail::new(Some(email.address.clone()), options)).await?;
        connection.command(Rcpt::new(to, Vec::new())).await?;
        connection.command(Data).await
    };
    step("the sender or the recipient", TIMEOUT * 3, announce).await.map_err(SendError::before_sending)?;
    // The library ends the last line itself.
    step("the mail", FILE_TIMEOUT, connection.message(mail.strip_suffix(b"\r\n").unwrap_or(mail))).await?;
    leave(connection).await;
    Ok(())
}

async fn log_in(email: &Email) -> Result<AsyncSmtpConnection, SendError> {
    let (server, name) = (&email.smtp, ClientId::default());
    let mut tls = None;
    if server.security != Security::Plain {
        // This reads the system's certificates from disk.
        let host = server.host.clone();
        let built = tokio::task::spawn_blocking(|| TlsParameters::new_rustls(host)).await;
        let built = built.map_err(|error| SendError::NotSent(error.to_string()))?;
        tls = Some(built.map_err(|error| SendError::NotSent(error.to_string()))?);
    }
    let connect = async {
        let (address, at_once) =
            ((server.host.as_str(), server.port), tls.take_if(|_| server.security == Security::Tls));
        let mut connection =
            AsyncSmtpConnection::connect_tokio1(address, Some(TIMEOUT / 2), &name, at_once, None).await?;
        if let Some(tls) = tls {
            connection.starttls(tls, &name).await?;
        }
        Ok(connection)
    };
    let mut connection = step("the connection", TIMEOUT * 2, connect).await.map_err(|error| {
        let (SendError::NotSent(why) | SendError::Unconfirmed(why) | SendError::Refused(why)) = error else {
            return error;
        };
        SendError::NotSent(format!("{why}; check EMAIL_SMTP_HOST and EMAIL_SMTP_PORT"))
    })?;
    // A relay that knows us by our network offers no login.
    if connection.server_info().get_auth_mechanism(DEFAULT_MECHANISMS).is_some() {
        let credentials =
            Credentials::new(email.address.to_string(), email.password.expose_secret().to_owned());
        step("the login", TIMEOUT, connection.auth(DEFAULT_MECHANISMS, &credentials)).await?;
    }
    Ok(connection)
}

async fn leave(mut connection: AsyncSmtpConnection) {
    timeout(Duration::from_secs(2), connection.quit()).await.ok();
}

/// Gives the server's code and not its words, which often hold an address.
async fn step<T>(
    what: &str,
    limit: Duration,
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, SendError> {
    let late = |_| SendError::Unconfirmed("the SMTP server did not answer in time".to_owned());
    timeout(limit, work).await.map_err(late)?.map_err(|error| match error.status().map(u16::from) {
        Some(code @ (530 | 534 | 535 | 538)) => SendError::Unauthorized(format!(
            "the SMTP server refused the login with code {code}; check EMAIL_ADDRESS and EMAIL_PASSWORD"
        )),
        Some(code @ 500..) => SendError::Refused(format!("the SMTP server refused {what} with code {code}")),
        Some(code @ 450..=452) => {
            tracing::info!("email: the SMTP server put off {what} with code {code}");
            SendError::RateLimited(SHORTEST_DEFERRAL)
        }
        Some(code) => SendError::NotSent(format!("the SMTP server put off {what} with code {code}")),
        None if error.is_response() => {
            SendError::Unconfirmed("the SMTP server gave no readable answer".to_owned())
        }
        None => SendError::Unconfirmed(format!("SMTP failed: {error}")),
    })
}
