package filestore

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/polite/polite/internal/fleet"
)

// The format of the file, which docs/file.md describes. A change that an earlier release would misread needs a new version.
const (
	applicationID = 0x706f6c69 // "poli"
	formatVersion = 1

	schema = `
		CREATE TABLE records (
			kind TEXT NOT NULL, name TEXT NOT NULL, tenant TEXT NOT NULL,
			expires INTEGER NOT NULL, value TEXT NOT NULL, checksum INTEGER NOT NULL,
			PRIMARY KEY (kind, name, tenant)
		) WITHOUT ROWID;
		CREATE INDEX expiry ON records (expires);`

	selectAll     = `SELECT kind, name, tenant, expires, value, checksum FROM records`
	selectRow     = selectAll + ` WHERE kind = ? AND name = ? AND tenant = ?`
	selectTenants = `SELECT tenant FROM records WHERE kind = ? AND name = ? AND tenant != '' AND expires > ?`
	replaceRow    = `REPLACE INTO records VALUES (?, ?, ?, ?, ?, ?)`
	updateValue   = `UPDATE records SET value = ?, checksum = ? WHERE kind = ? AND name = ? AND tenant = ?`
	deleteExpired = `DELETE FROM records WHERE (kind, name, tenant) IN (SELECT kind, name, tenant FROM records WHERE expires <= ? LIMIT ?)`
)

// Each new row sweeps some expired ones away, and so does Open. The file is locked meanwhile, so both stop at a bound.
const sweepPerRow, sweepAtOpen = 8, 2000

// A rowKey names a record.
type rowKey struct{ kind, name, tenant string }

func stateKey(k fleet.Key) rowKey {
	if k.Group {
		return rowKey{"group", k.Name, k.Tenant}
	}
	return rowKey{"host", k.Name, k.Tenant}
}

func countKey(id string) rowKey { return rowKey{kind: "limit", name: id} }

// A row is a record as the file has it.
type row struct {
	rowKey
	expires instant // on the machine's clock
	value   []byte
}

// checksum shows damage within a row, which SQLite does not look for.
func (r *row) checksum() int64 {
	head := fmt.Appendf(nil, "%s\n%s\n%s\n%d\n", r.kind, r.name, r.tenant, int64(r.expires))
	return int64(crc32.Update(crc32.ChecksumIEEE(head), crc32.IEEETable, r.value))
}

// scan reads a row of selectAll, and checks it.
func (r *row) scan(rows *sql.Rows) error {
	var checksum int64
	if rows.Scan(&r.kind, &r.name, &r.tenant, &r.expires, &r.value, &checksum) != nil || checksum != r.checksum() {
		return fmt.Errorf("%w (a record does not match its checksum)", errDamaged)
	}
	return nil
}

// A transaction is one process's sole use of the file.
type transaction struct {
	connection
	now instant // on the machine's clock, read once the lock was held
}

// edit has change work on the record with the given key, which is new if there is none or it has expired.
func edit[R any, P interface {
	*R
	common() *record
}](tx *transaction, key rowKey, change func(P)) error {
	old, rec := row{}, P(new(R))
	err := tx.eachRow(old.scan, selectRow, key.kind, key.name, key.tenant)
	switch {
	case err != nil:
	case old.value == nil:
		err = tx.sweep(sweepPerRow)
	case old.expires > tx.now && json.Unmarshal(old.value, rec) != nil:
		err = fmt.Errorf("%w (a record cannot be read)", errDamaged)
	}
	if err != nil {
		return err
	}
	common := rec.common()
	common.advance(tx.now)
	change(rec)
	value, err := json.Marshal(rec)
	if err != nil {
		return err
	}

	// The expiry is rounded up, so that most changes leave its index alone.
	r := row{key, (common.Expires - common.Skew).Truncate(time.Minute) + time.Minute, value}
	if r.expires == old.expires {
		return tx.exec(updateValue, string(r.value), r.checksum(), r.kind, r.name, r.tenant)
	}
	return tx.exec(replaceRow, r.kind, r.name, r.tenant, int64(r.expires), string(r.value), r.checksum())
}

func (tx *transaction) sweep(most int) error { return tx.exec(deleteExpired, int64(tx.now), most) }

// tenants returns the key of a host or group, and those of its tenants and parts.
func (tx *transaction) tenants(of rowKey) ([]rowKey, error) {
	keys := []rowKey{of}
	err := tx.eachRow(func(rows *sql.Rows) error {
		keys = append(keys, of)
		return rows.Scan(&keys[len(keys)-1].tenant)
	}, selectTenants, of.kind, of.name, int64(tx.now))
	return keys, err
}
