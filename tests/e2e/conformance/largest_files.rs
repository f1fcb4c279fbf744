//! Files of the size that a connector declares as its largest, and of one byte more.

use std::fs::File;

use super::Subject;
use crate::harness::{ADA, Reply, Words, World};

/// The fakes hold files in memory.
const LARGEST_HELD: u64 = 100 << 20;

pub async fn at_and_past_the_limits(world: &mut World, platform: &Subject) {
    platform.make_ada_the_owner(world);
    world.connect().await;
    let (ada, can) = (platform.in_private(ADA), platform.can);
    let send = async |size: u64| {
        world.home.write("workspace/out.bin", "");
        File::create(world.home.path("workspace/out.bin")).unwrap().set_len(size).unwrap();
        world.model.will_say("Here.\nMEDIA:out.bin");
        ada.asks(&format!("Send {size} bytes")).await
    };
    let receive = async |size: u64| {
        ada.sends_file("in.bin", &vec![0; size as usize], &format!("Take {size} bytes"));
        let told: String = ada.hears_up_to("Seen.").await.into_iter().map(|post| post.text).collect();
        told + &world.model.last_request().texts("user").pop().unwrap()
    };

    if can.max_upload > 0 {
        send(can.max_upload + 1).await.has("could not attach").has("MB");
    }
    if (1..=LARGEST_HELD).contains(&can.max_upload) {
        send(can.max_upload).await.lacks("could not");
        assert_eq!(ada.gets_file("out.bin").await.bytes.len() as u64, can.max_upload);
    }
    if (1..=LARGEST_HELD).contains(&can.max_download) {
        world.model.otherwise(|request| {
            Reply::say(if request.texts("user").pop().unwrap().mentions("[Attached") {
                "Seen."
            } else {
                "[SILENT]"
            })
        });
        receive(can.max_download).await.has("saved as").lacks("could not");
        receive(can.max_download + 1).await.has("larger than").lacks("saved as");
    }
}
