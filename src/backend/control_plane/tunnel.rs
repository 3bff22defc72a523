//! How a scenario's commands reach the API server: through a port and a kubeconfig that end with the scenario.
//! So a command that `exec` has left running cannot touch the next cluster on the same control plane.

use std::{io, net::Ipv4Addr, path::PathBuf};

use serde_json::Value;
use tokio::net::{TcpListener, TcpStream};

use super::Connected;
use crate::base::{Error, Result, workspace::Workspace};

pub struct Tunnel {
    kubeconfig: Value,
    folder: Workspace,
}

impl Tunnel {
    /// It is open for as long as `connected` is.
    pub fn open(Connected { api, plane, .. }: &Connected) -> Result<Self> {
        let failed = |error| Error::cluster(format!("cannot listen on loopback: {error}"));
        let listener = api.runtime.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).map_err(failed)?;
        let kubeconfig = plane.credentials.kubeconfig(listener.local_addr().map_err(failed)?.port());
        let port = plane.ports.api_server;
        api.runtime.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(forward(client, port));
            }
        });
        Ok(Self { kubeconfig, folder: Workspace::create_in(plane.workspace.path())? })
    }

    pub fn write_kubeconfig(&self, namespace: &str) -> Result<PathBuf> {
        self.folder.write_kubeconfig(&self.kubeconfig, namespace)
    }
}

async fn forward(mut client: TcpStream, port: u16) -> io::Result<()> {
    let mut server = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
    client.set_nodelay(true).and_then(|()| server.set_nodelay(true))?;
    tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)
}
