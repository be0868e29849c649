"""Commands that an administrator runs by hand. Most call the scheduler and the providers themselves.

check                         `nodeops check`: tries the settings against everything that they name
check_endpoints               its part for the `[notify]` tables
startup_check                 the part of it that `nodeops up` does first
launch_check                  `nodeops check --launch`: boots a real machine, runs a job on it, and destroys it
preview                       `nodeops plan`: what a pass would do now
adoption, adoption_matching   `nodeops adopt`: tags another manager's instances as ours; finds which they are
handback, handback_rules      `nodeops handback`: stops acting and lifts our drains; decides how each node is left
backup, backup_file           `nodeops backup` and `nodeops restore`; the file's format
backup_ledger                 the ledger's part of both
prime                         `nodeops prime`: teaches the forecasts a history of jobs
greta_listener                receives OAR 3's requests to switch nodes on and off
"""
