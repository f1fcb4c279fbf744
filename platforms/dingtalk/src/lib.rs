//! The DingTalk adapter.

use petasos_adapter::Connector;

pub const CONNECTOR: Connector = Connector { name: "dingtalk", title: "DingTalk", ..Connector::USUAL };
