//! How a tool spends money: within the speaker's budgets, and on their bill.

use std::sync::{Arc, OnceLock, Weak};

use crate::domain::{Envelope, Image, SessionId, ToolContext, ToolError};
use crate::store::Purpose;

/// Keeps the budgets and has the models. Its methods block.
pub(crate) trait Treasury: Send + Sync {
    /// Fails if a budget is used up, or if `charge` has no price and would slip past a limit in dollars.
    fn allow(&self, envelope: &Envelope, charge: &Charge) -> Result<(), ToolError>;

    /// Whether any budget applies.
    fn limits(&self, envelope: &Envelope) -> bool;

    fn record(&self, envelope: &Envelope, session: &SessionId, charge: &Charge) -> Result<(), ToolError>;

    fn look(
        &self,
        context: &ToolContext,
        image: &[u8],
        kind: &str,
        question: &str,
    ) -> Result<String, ToolError>;
}

/// One call to a service that does not bill by tokens.
pub(crate) struct Charge {
    pub(crate) model: String,
    pub(crate) purpose: Purpose,
    /// What it counts as against `daily_tokens`.
    pub(crate) tokens: u32,
    pub(crate) usd: Option<f64>,
    /// The setting that gives the price.
    pub(crate) price_key: &'static str,
}

/// The tools are built before the treasury, which then holds them.
#[derive(Clone, Default)]
pub(crate) struct Paid(Arc<OnceLock<Weak<dyn Treasury>>>);

impl Paid {
    pub(crate) fn connect<T: Treasury + 'static>(&self, treasury: &Arc<T>) {
        self.0.get_or_init(|| Arc::<T>::downgrade(treasury));
    }

    pub(crate) fn treasury(&self) -> Result<Arc<dyn Treasury>, ToolError> {
        self.0.get().and_then(Weak::upgrade).ok_or(ToolError::Interrupted)
    }

    /// Asks the vision model about a JPEG, PNG, GIF or WebP. Blocks, and ends with the turn.
    pub(crate) fn look(
        &self,
        context: &ToolContext,
        image: &[u8],
        question: &str,
    ) -> Result<String, ToolError> {
        let failed = |why: &str| ToolError::Failed(why.to_owned());
        let kind = Image::type_of(image).ok_or_else(|| failed("it is not a JPEG, PNG, GIF or WebP image"))?;
        if image.len() as u64 > Image::LARGEST {
            return Err(failed("the image is larger than the limit of 5 MB: scale it down first"));
        }
        self.treasury()?.look(context, image, kind, question)
    }
}
