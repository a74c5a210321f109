import { raceAbortSignal } from "../../../util/async.ts";
import { asObject, type JsonObject } from "../../../util/json.ts";
import type { Database } from "./database.ts";
import { getUnixTime, RECORD_TYPE, type StorageDriver } from "./driver.ts";

/**
 * The `releaseKey` of the labels of record `r`. Helm's column holds 64 characters, but a key has up to 90. A longer key
 * is hashed with the creation time, because Helm would leave such labels behind for the next record with that key.
 */
const LABEL_KEY = `CASE WHEN length(r.key) <= 64 THEN r.key
  ELSE encode(sha256(convert_to(r.key || ' ' || r.createdAt, 'UTF8')), 'hex') END`;
const IS_LABEL_OF_RECORD = `l.releaseNamespace = r.namespace AND l.releaseKey = ${LABEL_KEY}`;
const IS_RECORD = "r.namespace = $1 AND r.key = $2";

const LIST_LABELS = `
  SELECT labels FROM (
    SELECT coalesce((SELECT jsonb_object_agg(l.key, l.value) FROM custom_labels_v1 l WHERE ${IS_LABEL_OF_RECORD}), '{}')
      || jsonb_build_object('name', r.name, 'owner', r.owner, 'status', r.status, 'version', r.version::text) AS labels
    FROM releases_v1 r WHERE r.namespace = $1 AND ($2::text IS NULL OR r.name = $2)
  ) records WHERE labels @> $3::jsonb`;
const GET = `SELECT body, xmin::text AS version FROM releases_v1 r WHERE ${IS_RECORD}`;
const CREATE = `
  WITH r AS (
    INSERT INTO releases_v1 (namespace, key, type, body, name, version, status, owner, createdAt)
    VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9) ON CONFLICT DO NOTHING
    RETURNING namespace, key, createdAt, xmin::text AS version
  ), labels AS (
    INSERT INTO custom_labels_v1 (releaseKey, releaseNamespace, key, value)
    SELECT ${LABEL_KEY}, r.namespace, l.key, l.value FROM r, jsonb_each_text($10::jsonb) l
  ) SELECT version FROM r`;
const UPDATE = `
  UPDATE releases_v1 r SET body = $3, status = $4, modifiedAt = $5 WHERE ${IS_RECORD} AND xmin::text = $6
  RETURNING xmin::text AS version`;
const REMOVE_LABEL = `
  DELETE FROM custom_labels_v1 l USING releases_v1 r WHERE ${IS_RECORD} AND ${IS_LABEL_OF_RECORD} AND l.key = $3`;
const DELETE = `
  WITH r AS (DELETE FROM releases_v1 r WHERE ${IS_RECORD} RETURNING namespace, key, createdAt)
  DELETE FROM custom_labels_v1 l USING r WHERE ${IS_LABEL_OF_RECORD}`;

/**
 * Returns the driver that stores records in PostgreSQL. Each operation is one statement, and so is atomic. A record's
 * version is `xmin`, the ID of the transaction that last wrote its row.
 */
export function createSqlDriver(database: Database, namespace: string): StorageDriver {
  /** Returns no rows if Helm's tables do not exist, so that a preview does not create them. */
  async function queryRows(statement: string, parameters: unknown[], signal?: AbortSignal): Promise<JsonObject[]> {
    const queryIfCreated = async () =>
      (await database.hasTables()) ? database.query(statement, [namespace, ...parameters]) : [];
    return raceAbortSignal(queryIfCreated(), signal);
  }

  return {
    formatLocation: (key) => `the row of table releases_v1 with namespace ${namespace} and key ${key}`,

    async listLabels(selector, signal) {
      return (await queryRows(LIST_LABELS, [selector.name, selector], signal)).map(({ labels }) => asObject(labels));
    },

    async get(key, signal) {
      const [row] = await queryRows(GET, [key], signal);
      return row && { body: String(row.body), version: String(row.version) };
    },

    async create({ key, body, labels: { name, version, status, owner } }, customLabels) {
      await database.migrate();
      const columns = [key, RECORD_TYPE, body, name, version, status, owner, getUnixTime()];
      const [row] = await queryRows(CREATE, [...columns, customLabels]);
      return row && { body, version: String(row.version) };
    },

    async update({ key, body, labels }, version) {
      const [row] = await queryRows(UPDATE, [key, body, labels.status, getUnixTime(), version]);
      return row && { body, version: String(row.version) };
    },

    async removeLabel(key, label) {
      await queryRows(REMOVE_LABEL, [key, label]);
      return undefined;
    },

    async delete(key) {
      await queryRows(DELETE, [key]);
    },
  };
}
