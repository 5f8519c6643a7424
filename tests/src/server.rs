//! A server's life: starting, stopping, crashing.

use std::{
    net::SocketAddr,
    path::PathBuf,
    process::{Command, ExitStatus},
    time::Duration,
};

use http::Method;
use switchboard::client::Client;

use crate::{Answer, Home, Host, PATIENCE, Port, Process, Ran, Settings, Setup, eventually, platform};

pub const TOKEN: &str = "admin-token-7c1f0b9e52d84a36";
pub const READ_TOKEN: &str = "read-token-e04a6d3b19c7f825";

/// One host on its own port and data folder. It is killed when dropped.
pub struct Server {
    pub process: Process,
    /// Changes take effect at the next start.
    pub settings: Settings,
    /// It has the admin token.
    pub client: Client,
    pub home: Home,
    pub(crate) http: reqwest::Client,
    port: Port,
}

impl Server {
    /// A new server, ready for requests.
    pub async fn start(settings: impl Into<Settings>) -> Self {
        let (settings, home, port) = (settings.into(), Home::default(), Port::reserve());
        let url = format!("http://{}", port.address()).parse().unwrap();
        let client = Client::new(&url, TOKEN.into()).unwrap();
        // A connection is not used again once the server may be about to close it.
        let http = reqwest::Client::builder().pool_idle_timeout(Duration::from_secs(1));
        let http = http.timeout(PATIENCE).tls_certs_only([]).no_proxy().build().unwrap();
        let process = spawn(command(&settings, &home, &port), &home);
        let mut server = Self { process, settings, client, home, http, port };
        server.ready().await.unwrap();
        server
    }

    pub async fn with(host: Host, setup: &Setup) -> Self {
        let server = Self::start(host).await;
        server.apply(setup).await;
        server
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    pub fn url(&self) -> &str {
        self.client.url()
    }

    pub fn data(&self) -> PathBuf {
        data_in(&self.home)
    }

    /// All that it has printed, across restarts.
    pub fn log(&self) -> String {
        self.process.output()
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// Sends SIGTERM, and waits for the end.
    pub async fn stop(&mut self) -> ExitStatus {
        self.process.terminate().await
    }

    /// Starts it again on the same port and data, after `kill -9` if it still runs.
    pub async fn restart(&mut self) {
        self.try_restart().await.unwrap();
    }

    /// The error is what it said instead of getting ready: its last words, or its answer at `/healthz`.
    pub async fn try_restart(&mut self) -> Result<(), String> {
        self.kill();
        self.restart_with(command(&self.settings, &self.home, &self.port)).await
    }

    /// Starts a server that has ended, with a command that the test has prepared.
    pub async fn restart_with(&mut self, command: Command) -> Result<(), String> {
        self.process = spawn(command, &self.home);
        self.ready().await
    }

    async fn ready(&mut self) -> Result<(), String> {
        eventually("the server answers or exits", async || {
            if let Some(status) = self.process.exit_status() {
                return Some(Err(format!("{status}: {}", self.log())));
            }
            let answer = Answer::to(self.request(Method::GET, "/healthz")).await.ok()?;
            Some(if answer.status == 200 { Ok(()) } else { Err(answer.refused(503).message) })
        })
        .await
    }

    /// A request with no token. `target` starts at the server's root.
    pub fn request(&self, method: Method, target: &str) -> reqwest::RequestBuilder {
        self.http.request(method, format!("{}{target}", self.url()))
    }

    pub fn client_with(&self, token: &str) -> Client {
        Client::new(&self.url().parse().unwrap(), token.into()).unwrap()
    }

    /// `switchboard`, with this server's address and token in its environment.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.home.switchboard(args);
        command.envs([("SWITCHBOARD_URL", self.url()), ("SWITCHBOARD_TOKEN", TOKEN)]);
        command
    }

    pub async fn cli(&self, args: &[&str]) -> Ran {
        Ran::to_end(self.command(args)).await
    }
}

fn data_in(home: &Home) -> PathBuf {
    home.path().join("data")
}

fn command(settings: &Settings, home: &Home, port: &Port) -> Command {
    settings.command(home, port.address(), &data_in(home)).unwrap()
}

fn spawn(command: Command, home: &Home) -> Process {
    Process::spawn(command, &home.path().join("server.log"))
}

impl Drop for Server {
    fn drop(&mut self) {
        let log = self.log();
        if std::thread::panicking() {
            let end = &log[log.floor_char_boundary(log.len().saturating_sub(6000))..];
            eprintln!("--- the log of {:?} at {} ends:\n{end}", self.settings.host, self.address());
        } else if let Some(breach) = log.lines().find(|line| line.contains(platform::BREACH)) {
            panic!("{breach}");
        }
    }
}
