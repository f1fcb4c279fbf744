//! The WhatsApp adapter.

use petasos_adapter::Connector;

pub const CONNECTOR: Connector = Connector { name: "whatsapp_cloud", title: "WhatsApp", ..Connector::USUAL };
