/** Reads and writes kube-apiserver's keys through etcd's JSON gateway, which bypasses finalizers and admission. */

/** Values by key, both in base64. */
export type EtcdContents = ReadonlyMap<string, string>;

/** `0` is the character after `/`, so the range is every key with the prefix. */
const REGISTRY_RANGE = { key: btoa('/registry/'), range_end: btoa('/registry0') };

async function callEtcd(url: string, method: string, request: object): Promise<unknown> {
  const response = await fetch(`${url}/v3/kv/${method}`, { method: 'POST', body: JSON.stringify(request) });
  if (!response.ok) throw new Error(`etcd's ${method} returned ${response.status}: ${await response.text()}`);
  return response.json();
}

export async function readEtcdContents(url: string): Promise<EtcdContents> {
  const { kvs } = (await callEtcd(url, 'range', REGISTRY_RANGE)) as { kvs: { key: string; value: string }[] };
  return new Map(kvs.map(({ key, value }) => [key, value]));
}

/** Deletes the keys that `contents` lacks and rewrites those that differ. Watches see ordinary events. */
export async function writeEtcdContents(url: string, contents: EtcdContents): Promise<void> {
  const current = await readEtcdContents(url);
  for (const key of current.keys()) if (!contents.has(key)) await callEtcd(url, 'deleterange', { key });
  for (const [key, value] of contents)
    if (current.get(key) !== value) await callEtcd(url, 'put', { key, value });
}
