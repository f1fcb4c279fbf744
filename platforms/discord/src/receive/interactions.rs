//! Slash commands and button presses. Discord hears of each only once the core has stored it.

use petasos_adapter::{Content, Inbound, Intake, MessageId, NotStored, Post, SendError};
use reqwest::Method;
use serenity::all::{
    ChannelId, ChannelType, CreateInteractionResponse, CreateInteractionResponseMessage, Interaction, Member,
    PartialChannel, Route, User,
};

use super::events::Channel;
use super::translate;
use crate::api::Api;

pub(super) async fn answer(api: &Api, intake: &dyn Intake, interaction: Box<Interaction>) {
    let Some(event) = event(&interaction) else { return };
    // Only the person who asked sees this. The answer follows as an ordinary message.
    let aside = |text: &str| {
        CreateInteractionResponse::Message(
            CreateInteractionResponseMessage::new().content(text).ephemeral(true),
        )
    };
    let response = match (hand_over(intake, event).await, &*interaction) {
        (Ok(true), Interaction::Command(command)) => aside(&format!("Got `/{}`.", command.data.name)),
        (Ok(true), _) => CreateInteractionResponse::Acknowledge,
        (Ok(false), _) => aside("You may not use this bot here."),
        (Err(error), _) => {
            tracing::warn!("discord: {error}");
            aside("I could not store that. Please try again.")
        }
    };
    let route = Route::InteractionResponse { interaction_id: interaction.id(), token: interaction.token() };
    if let Err(failure) = api.call(Method::POST, route, &|request| request.json(&response)).await {
        tracing::debug!("discord: could not acknowledge a command or button: {}", SendError::from(failure));
    }
}

/// Whether the core acts on it.
async fn hand_over(intake: &dyn Intake, event: Inbound) -> Result<bool, NotStored> {
    let admitted = intake.would_answer(&event).await?;
    intake.accept(vec![event]).await?;
    Ok(admitted)
}

fn event(interaction: &Interaction) -> Option<Inbound> {
    let event = |channel: Channel, user: &User, member: Option<&Member>, content| {
        let roles = member.map_or(&[][..], |member| &member.roles);
        let mut sender = translate::sender(user, member.and_then(|member| member.nick.as_deref()), roles);
        translate::add_everyone_role(&mut sender, interaction.guild_id());
        translate::event(interaction.id().get(), &channel, sender, content)
    };
    match interaction {
        Interaction::Command(command) => {
            let arguments = command.data.options.iter().filter_map(|option| option.value.as_str());
            let text = arguments.fold(format!("/{}", command.data.name), |text, words| text + " " + words);
            let content = Content::Post(Post { text, addressed: true, ..Post::default() });
            let channel = channel(command.channel_id, command.channel.as_ref(), command.guild_id.is_some());
            let event = event(channel, &command.user, command.member.as_deref(), content);
            // Not a number, since there is no message to reply or react to.
            Some(Inbound { message: MessageId::new(format!("command {}", command.id)), ..event })
        }
        Interaction::Component(press) => {
            let channel = channel(press.channel_id, press.channel.as_ref(), press.guild_id.is_some());
            let content = Content::Press(press.data.custom_id.clone());
            let event = event(channel, &press.user, press.member.as_ref(), content);
            Some(Inbound { message: MessageId::new(press.message.id), ..event })
        }
        _ => None,
    }
}

fn channel(id: ChannelId, known: Option<&PartialChannel>, in_guild: bool) -> Channel {
    let kind = if in_guild { ChannelType::Text } else { ChannelType::Private };
    Channel {
        id,
        kind: known.map_or(kind, |channel| channel.kind),
        name: known.and_then(|channel| channel.name.clone()),
        parent_id: known.and_then(|channel| channel.parent_id),
        last_message_id: None,
    }
}
