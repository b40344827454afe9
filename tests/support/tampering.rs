//! What tests do to a journal behind its back, and so all that they know of its tables.

use std::time::Duration;

use super::clients::JournalFile;

pub enum Tampering<'a> {
    /// Moves every record this far into the past.
    Age(Duration),
    /// As if the store's clock had been set back.
    Postdate(Duration),
    /// Cuts short the record of the operation with this name.
    Damage(&'a str),
}

impl Tampering<'_> {
    fn statement(&self, table: &str, unit: &str) -> String {
        let shift = |sign, by: &Duration| {
            let by = format!("{sign} {} {unit}", by.as_millis());
            format!("UPDATE {table} SET created = created {by}, updated = updated {by}")
        };
        match self {
            Self::Age(by) => shift('-', by),
            Self::Postdate(by) => shift('+', by),
            Self::Damage(name) => format!("UPDATE {table} SET record = '{{' WHERE name = '{name}'"),
        }
    }

    pub fn apply_to_sqlite(&self, file: &JournalFile) {
        let connection = rusqlite::Connection::open(file.path()).unwrap();
        let tables = "SELECT t.name FROM sqlite_schema t, pragma_table_info(t.name) c
            WHERE t.type = 'table' AND c.name = 'created'";
        let mut tables = connection.prepare(tables).unwrap();
        let tables: Vec<String> =
            tables.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect();
        let change = |table: &String| connection.execute(&self.statement(table, ""), []).unwrap();
        assert_ne!(tables.iter().map(change).sum::<usize>(), 0, "no row was changed");
    }

    #[cfg(feature = "postgres")]
    pub async fn apply_to_postgres(&self, schema: &super::postgres::Schema) {
        let statement = self.statement("onceward_operations", "* interval '1 ms'");
        assert_ne!(schema.sql.execute(&statement, &[]).await.unwrap(), 0, "no row was changed");
    }
}
