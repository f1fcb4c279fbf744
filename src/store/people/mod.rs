//! People across their accounts: who is known, and which accounts are one person's.

mod erasure;
mod ledger;

use petasos_adapter::Address;
use rusqlite::{Connection, params};

pub(crate) use erasure::Belongings;

use super::columns::{Columns, Sql};
use super::{Commit, Store, StoreError};
use crate::domain::{Handle, Scope, Timestamp};

/// An account of which the store knows.
pub(crate) struct Seen {
    pub(crate) handle: String,
    pub(crate) name: Option<String>,
    pub(crate) at: Option<Timestamp>,
}

/// One scope's rows on their way into another.
pub(crate) struct Merger {
    pub(crate) from: Scope,
    pub(crate) into: Scope,
    /// The names of their folders of images, which messages refer to.
    pub(crate) galleries: [String; 2],
}

impl Store {
    /// The scope of an account that is not an owner's.
    pub(crate) fn personal_scope(&self, account: &Handle) -> Result<Scope, StoreError> {
        let main = self.database.read(|db| main_of(db, account))?;
        Ok(main.scope())
    }

    /// With itself, and the main account first.
    pub(crate) fn accounts_of(&self, account: &Handle) -> Result<Vec<Handle>, StoreError> {
        let sql = "SELECT handle FROM links WHERE main = (SELECT main FROM links WHERE handle = ?)
                   ORDER BY handle != main, handle";
        let linked =
            self.database.read(|db| db.all(sql, [account.to_string()], |row| row.maybe_name("handle")))?;
        Ok(if linked.is_empty() { vec![account.clone()] } else { linked.into_iter().flatten().collect() })
    }

    /// Each once, under its latest name.
    pub(crate) fn accounts_seen(&self) -> Result<Vec<Seen>, StoreError> {
        // `speakers` steps through the index from one person to the next, past all their turns.
        let sql = "
            WITH RECURSIVE
                spoken AS NOT MATERIALIZED (SELECT id, speaker FROM turns WHERE envelope ->> 'errand' IS NULL),
                speakers (who) AS (
                    SELECT min(speaker) FROM spoken
                    UNION ALL SELECT (SELECT min(speaker) FROM spoken WHERE speaker > who) FROM speakers WHERE who IS NOT NULL)
            SELECT handle, name, nullif(max(at), 0) AS at FROM (
                SELECT speaker AS handle, envelope ->> '$.speaker.name' AS name, started_at AS at FROM turns
                    WHERE id IN (SELECT (SELECT max(id) FROM spoken WHERE speaker = who) FROM speakers)
                UNION ALL SELECT platform || ':' || user_id, user_name, approved_at FROM pairings WHERE role IS NOT NULL
                UNION ALL SELECT account, name, first_seen FROM chats WHERE account IS NOT NULL
                UNION ALL SELECT DISTINCT substr(scope, 8), NULL, 0 FROM sessions WHERE scope GLOB 'person:*'
                UNION ALL SELECT speaker, name, at FROM talk WHERE speaker IS NOT NULL
                UNION ALL SELECT DISTINCT creator, NULL, 0 FROM jobs
                UNION ALL SELECT handle, NULL, 0 FROM links)
            GROUP BY handle";
        self.database.read(|db| {
            db.all(sql, [], |row| {
                Ok(Seen { handle: row.get("handle")?, name: row.get("name")?, at: row.maybe_time("at")? })
            })
        })
    }

    /// Makes `accounts` one person, the first being the main one. `false`, with nothing changed, while a
    /// scope that is to be merged has work under way.
    pub(crate) fn link(&self, accounts: &[Handle], mergers: &[Merger]) -> Result<bool, StoreError> {
        self.database.write(Commit::Synced, |db| {
            for Merger { from, .. } in mergers {
                if db.count(&format!("{OPEN_LETTERS} scope = ?"), [from.as_str()])? > 0 {
                    return Ok(false);
                }
            }
            for account in accounts {
                let sql = "INSERT OR REPLACE INTO links VALUES (?, ?)";
                db.run(sql, [account.to_string(), accounts[0].to_string()])?;
            }
            mergers.iter().try_for_each(|merger| merge(db, merger)).map(|()| true)
        })
    }

    /// The account leaves `shared` with only its chats and jobs. `false`, with nothing changed, while it
    /// has work under way.
    pub(crate) fn unlink(&self, account: &Handle, shared: &Scope) -> Result<bool, StoreError> {
        let (handle, own) = (account.to_string(), account.scope());
        self.database.write(Commit::Synced, |db| {
            if db.count(&format!("{OPEN_LETTERS} speaker = ?"), [&handle])? > 0 {
                return Ok(false);
            }
            let main = main_of(db, account)?.to_string();
            db.run("DELETE FROM links WHERE handle = ?", [&handle])?;
            db.run(
                "DELETE FROM links WHERE main = ?1 AND (SELECT count(*) FROM links WHERE main = ?1) = 1",
                [main],
            )?;
            let names = [own.as_str(), shared.as_str(), &handle];
            db.run(&format!("{MOVE_JOBS} AND creator = ?3"), names)?;
            db.run(MOVE_CHATS, names).map(|_| true)
        })
    }

    /// Those who were owners when they last wrote in private.
    pub(crate) fn accounts_with_owner_chats(&self) -> Result<Vec<Handle>, StoreError> {
        let sql = "SELECT account FROM chats WHERE scope = ?";
        let accounts =
            self.database.read(|db| db.all(sql, [Scope::owner().as_str()], |row| row.maybe_name("account")));
        Ok(accounts?.into_iter().flatten().collect())
    }

    /// For an account that is no longer an owner's, so that its private chat stops being the home channel.
    pub(crate) fn leave_owners(&self, account: &Handle) -> Result<(), StoreError> {
        self.database.write(Commit::Synced, |db| {
            let own = main_of(db, account)?.scope();
            db.run(MOVE_CHATS, [own.as_str(), Scope::owner().as_str(), &account.to_string()]).map(drop)
        })
    }

    /// Has each of the scope's conversations build its prompt anew.
    pub(crate) fn renew_prompts(&self, scope: &Scope) -> Result<(), StoreError> {
        self.database.write(Commit::Synced, |db| {
            let scope = [scope.as_str()];
            db.run(
                "DELETE FROM prompts WHERE session_id IN (SELECT id FROM sessions WHERE scope = ?)",
                scope,
            )?;
            // By two, since a turn that is under way expects one more at its end.
            db.run("UPDATE sessions SET revision = revision + 2 WHERE scope = ? AND revision > 0", scope)
                .map(drop)
        })
    }

    /// `None` if no role of that server has ever admitted them.
    pub(crate) fn holds_role(&self, handle: &str, server: &str) -> Result<Option<bool>, StoreError> {
        let sql = "SELECT holds FROM role_holders WHERE handle = ? AND server = ?";
        self.database.read(|db| db.value(sql, [handle, server]))
    }

    pub(crate) fn note_role(&self, handle: &str, server: &str, holds: bool) -> Result<(), StoreError> {
        let sql = "INSERT OR REPLACE INTO role_holders VALUES (?, ?, ?)";
        self.database.write(Commit::Synced, |db| db.run(sql, params![handle, server, holds]).map(drop))
    }
}

const OPEN_LETTERS: &str = "SELECT count(*) FROM inbox INDEXED BY open_letters WHERE letter IS NOT NULL AND";
/// To scope 1 from scope 2.
const MOVE_JOBS: &str = "UPDATE jobs SET scope = ?1, plan = json_set(plan, '$.creator.scope', ?1), revision = revision + 1 WHERE scope = ?2";
/// To scope 1 from scope 2, those of account 3.
const MOVE_CHATS: &str = "UPDATE chats SET scope = ?1 WHERE scope = ?2 AND account = ?3";

fn main_of(db: &Connection, account: &Handle) -> Result<Handle, StoreError> {
    let sql = "SELECT main FROM links WHERE handle = ?";
    let main = db.one(sql, [account.to_string()], |row| row.maybe_name("main"))?;
    Ok(main.flatten().unwrap_or_else(|| account.clone()))
}

/// An imported thread counts as private until a post shows that its whole channel can read it.
pub(super) fn open_thread(db: &Connection, address: &Address) -> Result<(), StoreError> {
    let (from, into) = (Scope::thread(address), Scope::group(address));
    let sql = "SELECT EXISTS (SELECT 1 FROM sessions WHERE scope = ?1) OR EXISTS (SELECT 1 FROM jobs WHERE scope = ?1)";
    if from == into || db.count(sql, [from.as_str()])? == 0 {
        return Ok(());
    }
    merge(db, &Merger { from, into, galleries: Default::default() })
}

fn merge(db: &Connection, Merger { from, into, galleries }: &Merger) -> Result<(), StoreError> {
    let scopes = [into.as_str(), from.as_str()];
    db.run(
        "UPDATE messages SET images = replace(images, ?, ?)
         WHERE images IS NOT NULL AND session_id IN (SELECT id FROM sessions WHERE scope = ?)",
        [&galleries[0], &galleries[1], from.as_str()],
    )?;
    // A job keeps the role that it was made with, and no member's work may run among the owners' data.
    if *into != Scope::owner() {
        db.run(MOVE_JOBS, scopes)?;
    }
    for table in ledger::MOVED_WITH_SCOPE {
        db.run(&format!("UPDATE OR IGNORE {table} SET scope = ? WHERE scope = ?"), scopes)?;
        // What is left, the other scope has already.
        db.run(&format!("DELETE FROM {table} WHERE scope = ?"), [from.as_str()])?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use rusqlite_migration::Migrations;

    use super::*;
    use crate::store::database::MIGRATIONS;

    #[test]
    fn an_older_database_learns_whose_each_private_chat_is() {
        let (mut db, migrations) =
            (Connection::open_in_memory().unwrap(), Migrations::from_slice(MIGRATIONS));
        migrations.to_version(&mut db, 12).unwrap();
        db.execute_batch(
            "INSERT INTO chats (platform, chat, scope, first_seen)
             VALUES ('discord', '1', 'owner', 0), ('slack', 'D1', 'owner', 0), ('slack', 'D12', 'owner', 0),
                    ('telegram', '-5', 'group:telegram:-5', 0);
             INSERT INTO sessions (id, scope, key, source, started_at, active_at) VALUES ('s', 'owner', '', '', 0, 0);
             INSERT INTO turns (session_id, lane, speaker, envelope, attended, state, process, started_at)
             SELECT 's', 'agent:main:' || column1, column2, '{}', 0, 'ended', '', 0
             FROM (VALUES ('discord:dm:1', 'discord:7'), ('slack:dm:D1:1.5', 'slack:U1'),
                          ('slack:dm:D12:1.5', 'slack:U2'), ('telegram:group:-5:7', 'telegram:7'))",
        )
        .unwrap();
        migrations.to_latest(&mut db).unwrap();
        let sql = "SELECT ifnull(account, '') FROM chats ORDER BY platform, chat";
        let accounts: Vec<String> = db.all(sql, [], |row| row.get(0)).unwrap();
        assert_eq!(accounts, ["discord:7", "slack:U1", "slack:U2", ""]);
    }
}
