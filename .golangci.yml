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
        # These have checked the error, and return it for further checks.
        - (*github.com/polite/polite_test.rig).wantError
        - (*github.com/polite/polite_test.rig).wantRefusal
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
