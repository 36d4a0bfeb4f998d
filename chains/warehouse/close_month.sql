-- Freezes the month's revenue. Closing a month again replaces its figures.
create table if not exists closed_months (month text, country text, revenue real);

delete from closed_months where month = substr(:run_date, 1, 7);

insert into closed_months
select substr(:run_date, 1, 7), country, round(sum(amount), 2)
from cube_sales
where day between date(:run_date, 'start of month') and :run_date
group by country;
