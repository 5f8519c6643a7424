//! The flags for showing and setting a secret, which sources and destinations share.

use anyhow::Result;
use switchboard_shared::{
    Secret,
    model::{Done, Revealed, lagging_notice},
};

use super::session::Session;
use crate::{exit::Exit, output};

#[derive(Debug, Clone, Copy, clap::Args)]
pub struct WhichSecret {
    /// Print the previous secret, during a rotation
    #[arg(long)]
    previous: bool,
}

impl WhichSecret {
    pub fn print(self, session: &Session, revealed: &Revealed) -> Result<()> {
        let secret = if self.previous { revealed.previous_secret.as_ref() } else { Some(&revealed.secret) };
        let secret = secret.ok_or_else(|| Exit::NotFound.because("There is no previous secret."))?;
        session.format.say(revealed, secret.expose());
        Ok(())
    }
}

#[derive(Debug, Clone, Copy, clap::Args)]
pub struct NewSecret {
    /// Read the new secret from standard input, instead of making one
    #[arg(long)]
    stdin: bool,
}

impl NewSecret {
    pub fn read(self) -> Result<Option<Secret>> {
        self.stdin.then(|| output::read_secret("secret")).transpose()
    }

    /// Prints a secret that the server made. One that was given is not shown again.
    pub fn print(self, session: &Session, revealed: &Revealed) {
        if self.stdin {
            let done = Done {
                changed: true,
                message: "The secret is set.".to_owned(),
                lagging_hubs: revealed.lagging_hubs.clone(),
            };
            session.format.say(&done, &done.message);
        } else {
            session.format.say(revealed, revealed.secret.expose());
        }
        lagging_notice(&revealed.lagging_hubs).into_iter().for_each(output::remark);
    }
}
