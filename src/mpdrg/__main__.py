from mpdrg.cli import main

raise SystemExit(main())
