from pcli.cli.app import main

main()
