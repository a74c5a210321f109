import { getUnixTime, type Labels, type StorageDriver, type StoredRecord } from "./driver.ts";

/** Returns a new, empty driver that stores records in this process. A record's version is a counter. */
export function createMemoryDriver(): StorageDriver {
  const records = new Map<string, StoredRecord & { labels: Labels }>();
  let writeCount = 0;

  function storeRecord(key: string, body: string, labels: Labels): StoredRecord {
    const record = { body, labels, version: ++writeCount };
    records.set(key, record);
    return record;
  }

  return {
    formatLocation: (key) => `the in-memory record ${key}`,
    get: async (key) => records.get(key),

    async listLabels(selector) {
      return [...records.values()]
        .map(({ labels }) => ({ ...labels }))
        .filter((labels) => Object.entries(selector).every(([label, value]) => labels[label] === value));
    },

    async create({ key, body, labels }, customLabels) {
      if (records.has(key)) return undefined;
      return storeRecord(key, body, { ...customLabels, ...labels, createdAt: getUnixTime() });
    },

    async update({ key, body, labels }, version) {
      const existing = records.get(key);
      if (!existing || existing.version !== version) return undefined;
      return storeRecord(key, body, { ...existing.labels, ...labels, modifiedAt: getUnixTime() });
    },

    async removeLabel(key, label) {
      delete records.get(key)?.labels[label];
      return undefined;
    },

    async delete(key) {
      records.delete(key);
    },
  };
}
