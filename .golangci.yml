version: "2"

linters:
  default: standard
  enable:
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
  settings:
    errcheck:
      exclude-functions:
        # Closing these reports nothing to act on.
        - (io.Closer).Close
        - (io.ReadCloser).Close
        - (net.Conn).Close
        - (net.Listener).Close
        - (*github.com/polite/polite/filestore.Store).Close # each change is written as it is made
        # These have checked the error, and return it for further checks.
        - (*github.com/polite/polite/internal/testrig.Rig).WantError
        - (*github.com/polite/polite/internal/testrig.Rig).WantRefusal
    staticcheck:
      dot-import-whitelist:
        # Its helpers are the vocabulary of the tests.
        - github.com/polite/polite/internal/testrig
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: exported
        - name: package-comments

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
