/** Connections through a SOCKS5 proxy. It is imported only when one is configured. */
import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { SocksClient } from 'socks';
import { getErrorMessage } from './text.ts';
import { getUrlHost, getUrlPort } from './url.ts';

const DEFAULT_SOCKS_PORT = 1080;

/** As in Go, the proxy resolves the host name of `server`. An abort of `signal` closes the socket. */
export async function openSocksTunnel(proxy: URL, server: URL, signal: AbortSignal): Promise<Socket> {
  const address = { host: getUrlHost(proxy), port: Number(proxy.port || DEFAULT_SOCKS_PORT) };
  const socket = connect({ ...address, signal });
  const result = await once(socket, 'connect')
    .then(() =>
      SocksClient.createConnection({
        command: 'connect',
        existing_socket: socket,
        proxy: {
          ...address,
          type: 5,
          userId: decodeURIComponent(proxy.username),
          password: decodeURIComponent(proxy.password),
        },
        destination: { host: getUrlHost(server), port: getUrlPort(server) },
      }),
    )
    // The library's errors contain its options, and so the password.
    .catch((error: unknown) => getErrorMessage(signal.reason ?? error));
  if (typeof result !== 'string') return result.socket;
  socket.destroy();
  throw new Error(`SOCKS proxy ${proxy.host}: ${result}`);
}
