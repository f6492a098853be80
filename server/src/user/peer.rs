//! Finds which user of this machine is at the other end of a loopback connection.

use std::fs;
use std::net::SocketAddr;

use super::sudo;

/// Root may read the token anyway. A client that the kernel does not list is not on this machine,
/// as with a Windows browser and a flamewatch in WSL.
pub fn is_another_user(client: SocketAddr, server: SocketAddr) -> bool {
    owner(client, server).is_some_and(|uid| uid != 0 && uid != sudo::owner_uid())
}

fn owner(client: SocketAddr, server: SocketAddr) -> Option<u32> {
    let (client, server) = (as_listed(client)?, as_listed(server)?);
    // An IPv6 socket can connect too. Its address then ends in the IPv4 one.
    ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().find_map(|table| {
        fs::read_to_string(table).ok()?.lines().find_map(|line| {
            let fields = Vec::from_iter(line.split_whitespace());
            let [_, local, remote, _, _, _, _, uid, _, inode, ..] = fields[..] else { return None };
            // A socket that was closed has no inode, and is listed as root's.
            let is_it = local.ends_with(&client) && remote.ends_with(&server) && inode != "0";
            uid.parse().ok().filter(|_| is_it)
        })
    })
}

fn as_listed(address: SocketAddr) -> Option<String> {
    let SocketAddr::V4(address) = address else { return None };
    Some(format!("{:08X}:{:04X}", u32::from_ne_bytes(address.ip().octets()), address.port()))
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn a_connection_has_its_owner_while_it_is_open() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = listener.local_addr().unwrap();
        let connection = TcpStream::connect(server).unwrap();
        let client = connection.local_addr().unwrap();
        assert_eq!(owner(client, server), Some(nix::unistd::geteuid().as_raw()));
        drop(connection);
        assert_eq!(owner(client, server), None);
    }
}
