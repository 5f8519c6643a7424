//! What hubs tell each other.

use std::rc::Rc;

use switchboard_engine::{Host, Hub};
use switchboard_shared::{HubNumber, model::HostKind};

use crate::{disk::Disk, host::*};

/// While a deploy spreads, a busy hub 0 can run on with the old count beside hubs that have the new.
#[test]
fn a_new_hub_gets_no_settings_from_a_leader_with_another_count() {
    let mut leader = Sim::new(ONE_ROUTE);
    let host = Host {
        kind: HostKind::Edge,
        hub: HubNumber(1),
        hubs: 4,
        allow_private: false,
        reaches_ip_addresses: true,
        most_tries: usize::MAX,
    };
    let mut newcomer = Hub::open(Rc::new(Disk::new()), host, [1; 32], leader.now).unwrap();
    let (_, greeting) = newcomer.take_urgent_mail().remove(0);
    let refusal = leader.hub.receive(leader.now, greeting).err().unwrap();
    assert!(refusal.to_string().contains("Set HUBS back to 1"), "{refusal}");
}
