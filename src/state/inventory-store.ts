/**
 * Persists the inventory's results and the health records. Each shard patches only the entries of its own clusters, so
 * writes never conflict.
 */
import { hasStatusCode, isNotFound } from '../clientset/api-error.ts';
import { type Clientset, CONFIG_MAPS } from '../clientset/types.ts';
import type { InventoryRecord } from '../model/inventory.ts';
import { type Clock, Notifier, runWithTimeout, sleep } from '../util/clock.ts';
import type { Logger } from '../util/log.ts';
import { getErrorMessage } from '../util/text.ts';
import { MINUTE, SECOND } from '../util/time.ts';
import { type HealthRecord, parseHealthRecord } from './health-records.ts';
import {
  getInventoryConfigMapName,
  INVENTORY_CONFIG_MAP_NAMES,
  isRecordExpired,
  parseInventoryRecord,
  readInventoryEntries,
  serializeRecord,
} from './inventory-records.ts';

const REQUEST_TIMEOUT = 30 * SECOND;
/** The API server rewrites a whole ConfigMap for each patch, so the changes of this interval are batched. */
const WRITE_INTERVAL = 10 * SECOND;
const RETRY_INTERVAL = MINUTE;

interface InventoryStoreOptions {
  readonly local: Clientset;
  readonly namespace: string;
  readonly clock: Clock;
  readonly log: Logger;
}

export class InventoryStore {
  readonly #options: InventoryStoreOptions;
  readonly #notifier: Notifier;
  /** By entry name. It includes the pending changes. */
  readonly #entries = new Map<string, string>();
  readonly #pendingNames = new Set<string>();

  constructor(options: InventoryStoreOptions) {
    this.#options = options;
    this.#notifier = new Notifier(options.clock);
  }

  getRecord(clusterId: string): InventoryRecord | undefined {
    return parseInventoryRecord(this.#entries.get(clusterId));
  }

  getHealthRecord(entryName: string): HealthRecord | undefined {
    return parseHealthRecord(this.#entries.get(entryName));
  }

  /** An undefined `record` removes the entry. */
  setRecord(entryName: string, record: InventoryRecord | HealthRecord | undefined): void {
    const text = record && serializeRecord(record, this.#options.clock.now());
    if (text === this.#entries.get(entryName)) return;
    if (text === undefined) this.#entries.delete(entryName);
    else this.#entries.set(entryName, text);
    this.#pendingNames.add(entryName);
    this.#notifier.notify();
  }

  /**
   * Reads the partitions of `entryNames`, or all if those are unknown. Retries any error but 403, so that a Role from an
   * older chart does not stop the daemon.
   */
  async open(entryNames: readonly string[] | undefined, signal: AbortSignal): Promise<void> {
    const { local, namespace, clock, log } = this.#options;
    const unreadNames = new Set(entryNames?.map(getInventoryConfigMapName) ?? INVENTORY_CONFIG_MAP_NAMES);
    while (unreadNames.size > 0 && !signal.aborted) {
      try {
        for (const name of unreadNames) {
          const entries = await runWithTimeout(clock, REQUEST_TIMEOUT, signal, (deadline) =>
            readInventoryEntries(local, { namespace, name }, deadline),
          );
          for (const [entryName, text] of entries) {
            this.#entries.set(entryName, text);
            if (isRecordExpired(text, clock.now())) this.setRecord(entryName, undefined);
          }
          unreadNames.delete(name);
        }
      } catch (error) {
        if (signal.aborted) return;
        log.warn('Cannot read an inventory ConfigMap', { error: getErrorMessage(error) });
        if (hasStatusCode(error, 403)) return;
        await sleep(clock, SECOND, signal);
      }
    }
  }

  async run(signal: AbortSignal): Promise<void> {
    const { clock, log } = this.#options;
    while (await this.#notifier.wait(Infinity, signal)) {
      let delay = WRITE_INTERVAL;
      for (const [name, entryNames] of Map.groupBy(this.#pendingNames, getInventoryConfigMapName)) {
        try {
          await runWithTimeout(clock, REQUEST_TIMEOUT, signal, (deadline) =>
            this.#writeEntries(name, entryNames, deadline),
          );
        } catch (error) {
          if (signal.aborted) return;
          log.warn('Cannot update an inventory ConfigMap; will retry', {
            name,
            error: getErrorMessage(error),
          });
          delay = RETRY_INTERVAL;
          this.#notifier.notify();
        }
      }
      await sleep(clock, delay, signal);
    }
  }

  async #writeEntries(name: string, entryNames: readonly string[], signal: AbortSignal): Promise<void> {
    const { local, namespace } = this.#options;
    const client = local.resource(CONFIG_MAPS);
    const metadata = { namespace, name };
    const data = Object.fromEntries(
      entryNames.map((entryName) => [entryName, this.#entries.get(entryName) ?? null]),
    );
    await client.mergePatch(metadata, { data }, { signal }).catch(async (error: unknown) => {
      if (!isNotFound(error, name)) throw error;
      await client.create({ apiVersion: 'v1', kind: 'ConfigMap', metadata }, { signal });
      await client.mergePatch(metadata, { data }, { signal });
    });
    for (const entryName of entryNames)
      if (data[entryName] === (this.#entries.get(entryName) ?? null)) this.#pendingNames.delete(entryName);
  }
}
