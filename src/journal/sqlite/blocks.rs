//! Where a record's JSON and payload are kept, such that no copy stays once they are dropped.
//!
//! `secure_delete` wipes a deleted row, but not the copies that SQLite leaves in a page's unused
//! space when it moves rows between pages. It moves none for an append, or for an overwrite of the
//! same size. So content goes in blocks of a fixed size, which are zeroed and used again.

use rusqlite::{Connection, OptionalExtension, Result, params};

use crate::journal::row::Encoded;

/// A longer payload gets a row of its own, which can be deleted. This is part of the format.
const LARGE: usize = 16 * 1024;
/// A new block's size is a multiple of this, so that it will fit others of its kind.
const GRAIN: usize = 64;

const READ: &str = "
    SELECT content, payload FROM onceward_blocks LEFT JOIN onceward_large_payloads ON block = id
    WHERE id = ?";
const FIND_FREE: &str = "SELECT id, size FROM onceward_blocks WHERE free AND size BETWEEN ? AND ? ORDER BY size LIMIT 1";
const APPEND: &str = "INSERT INTO onceward_blocks (size, content) VALUES (length(?1), ?1)";
const TAKE: &str = "UPDATE onceward_blocks SET free = 0, content = ?2 WHERE id = ?1";
const OVERWRITE: &str = "
    UPDATE onceward_blocks SET content = CAST(?2 || zeroblob(size - length(?2)) AS BLOB)
    WHERE id = ?1 AND size BETWEEN length(?2) AND ?3";
const FREE: &str = "UPDATE onceward_blocks SET free = 1, content = zeroblob(size) WHERE id = ?";
const INSERT_LARGE: &str = "INSERT INTO onceward_large_payloads (block, payload) VALUES (?, ?)";
const DELETE_LARGE: &str = "DELETE FROM onceward_large_payloads WHERE block = ?";

#[derive(Clone, Copy)]
pub(super) struct Block {
    pub(super) id: i64,
    pub(super) record_length: u32,
    pub(super) payload_length: u32,
}

impl Block {
    /// The record's JSON, and its payload.
    pub(super) fn read(self, connection: &Connection) -> Result<(Vec<u8>, Vec<u8>)> {
        let found = connection.prepare_cached(READ)?.query_row([self.id], |row| row.try_into());
        // What is missing or cut short is then reported as a damaged record.
        let (mut json, large): (Vec<u8>, Option<_>) = found.optional()?.unwrap_or_default();
        let rest = json.split_off(json.len().min(self.record_length as usize));
        let mut payload = large.unwrap_or(rest);
        if payload.len() < self.payload_length as usize {
            json.clear();
        }
        payload.truncate(self.payload_length as usize);
        Ok((json, payload))
    }

    /// Stores `new` in place of what `old` holds.
    pub(super) fn write(connection: &Connection, old: Option<Self>, new: &Encoded) -> Result<Self> {
        let Encoded { json, payload } = new;
        let length = |bytes: &[u8]| {
            u32::try_from(bytes.len())
                .map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))
        };
        let (record_length, payload_length) = (length(json)?, length(payload)?);
        let is_large = payload.len() > LARGE;
        let content = [&json[..], if is_large { &[] } else { payload }].concat();
        let id = match old {
            Some(old) if old.overwrite(connection, &content)? => old.id,
            _ => {
                old.map_or(Ok(()), |old| old.free(connection))?;
                allocate(connection, content)?
            }
        };
        if is_large {
            connection.prepare_cached(INSERT_LARGE)?.execute(params![id, &payload[..]])?;
        }
        Ok(Self { id, record_length, payload_length })
    }

    pub(super) fn free(self, connection: &Connection) -> Result<()> {
        connection.prepare_cached(FREE)?.execute([self.id])?;
        self.delete_large(connection)
    }

    /// Says whether `content` fits.
    fn overwrite(self, connection: &Connection, content: &[u8]) -> Result<bool> {
        let values = params![self.id, content, roomiest(content)];
        let fits = connection.prepare_cached(OVERWRITE)?.execute(values)? > 0;
        if fits {
            self.delete_large(connection)?;
        }
        Ok(fits)
    }

    fn delete_large(self, connection: &Connection) -> Result<()> {
        if self.payload_length as usize > LARGE {
            connection.prepare_cached(DELETE_LARGE)?.execute([self.id])?;
        }
        Ok(())
    }
}

fn allocate(connection: &Connection, mut content: Vec<u8>) -> Result<i64> {
    let sizes = [content.len() as i64, roomiest(&content)];
    let mut find = connection.prepare_cached(FIND_FREE)?;
    if let Some((id, size)) = find.query_row(sizes, |row| <(i64, u32)>::try_from(row)).optional()? {
        content.resize(size as usize, 0);
        connection.prepare_cached(TAKE)?.execute(params![id, content])?;
        return Ok(id);
    }
    content.resize(content.len().next_multiple_of(GRAIN), 0);
    connection.prepare_cached(APPEND)?.insert([content])
}

/// The largest block that is not wasted on it.
fn roomiest(content: &[u8]) -> i64 {
    (content.len() * 3 / 2 + GRAIN) as i64
}
