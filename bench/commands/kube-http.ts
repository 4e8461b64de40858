import { once } from 'node:events';
import http from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import type { MemoryKube } from '../../sandbox/memory-kube/memory-kube.ts';
import type { TransportRequest } from '../../src/clientset/types.ts';

export interface KubeHttpServer extends Disposable {
  /** The contents of a kubeconfig file for it. */
  readonly kubeconfig: object;
}

/** Serves `kube` on loopback, without TLS or authentication. */
export async function serveMemoryKube(kube: MemoryKube): Promise<KubeHttpServer> {
  const transport = kube.createTransport();

  async function handleRequest(request: http.IncomingMessage, response: http.ServerResponse): Promise<void> {
    const disconnect = new AbortController();
    response.on('close', () => disconnect.abort());
    const { method, url: path, headers } = request;
    const call = { method, path, headers, body: (await text(request)) || undefined } as TransportRequest;
    const reply = await transport.send(call, disconnect.signal);
    await pipeline(reply.body, response.writeHead(reply.status, reply.headers));
  }

  const server = http.createServer((request, response) => {
    handleRequest(request, response).catch((error: Error) => response.destroy(error));
  });
  server.keepAliveTimeout = 0;
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address() as AddressInfo;
  return {
    kubeconfig: {
      'current-context': 'bench',
      contexts: [{ name: 'bench', context: { cluster: 'bench', user: 'bench' } }],
      clusters: [{ name: 'bench', cluster: { server: `http://127.0.0.1:${port}` } }],
      users: [{ name: 'bench', user: {} }],
    },
    [Symbol.dispose]() {
      server.close();
      server.closeAllConnections();
    },
  };
}
