//! The Home Assistant adapter.

use petasos_adapter::Connector;

pub const CONNECTOR: Connector =
    Connector { name: "homeassistant", title: "Home Assistant", ..Connector::USUAL };
