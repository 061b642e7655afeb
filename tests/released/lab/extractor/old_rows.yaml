_target_: old_rows.Rows
