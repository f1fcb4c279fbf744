//! The Mattermost adapter.

use petasos_adapter::Connector;

pub const CONNECTOR: Connector = Connector { name: "mattermost", title: "Mattermost", ..Connector::USUAL };
