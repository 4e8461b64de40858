/** Watches the real API server for edits that scylla-operator would roll out to a cluster's Pods. */
import { once } from 'node:events';
import { get } from 'node:https';
import { createInterface } from 'node:readline';
import { RolloutRecorder } from '../../sandbox/operator/pod-template.ts';
import { DRILL_LABEL } from '../../src/api/names.ts';

/** A drill's own copy is the one ScyllaCluster that the controller may edit. */
const PATH = `/apis/scylla.scylladb.com/v1/scyllaclusters?labelSelector=${encodeURIComponent(`!${DRILL_LABEL}`)}`;

/** Returns a function that lists the rollouts so far. The watch also sees an edit that a later one reverts. */
export async function watchRollouts(t, kube) {
  const recorder = new RolloutRecorder();
  async function observeClusters() {
    const { body } = await kube.request('GET', PATH);
    for (const cluster of body.items) recorder.observe(cluster);
    return body.metadata.resourceVersion;
  }
  const url = `${kube.url}${PATH}&watch=true&resourceVersion=${await observeClusters()}`;
  const headers = { authorization: `Bearer ${kube.token}` };
  const request = get(url, { ca: kube.ca, headers, agent: false });
  t.teardown(() => request.destroy());
  const [response] = await once(request, 'response');
  let watchError = response.statusCode === 200 ? undefined : `HTTP ${response.statusCode}`;
  createInterface(response)
    .on('line', (line) => {
      const { type, object } = JSON.parse(line);
      if (type === 'ERROR') watchError = object.message;
      else if (type) recorder.observe(object);
    })
    .on('error', (error) => (watchError ??= error.message))
    .on('close', () => (watchError ??= 'it was closed'));

  return async () => {
    // The watch may not have delivered the last edit yet.
    await observeClusters();
    if (watchError) throw new Error(`the watch of ScyllaClusters failed: ${watchError}`);
    return recorder.rollouts;
  };
}
